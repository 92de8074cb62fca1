"""Replace the text on a figure's axes with the user's own."""

from collections.abc import Callable, Mapping

lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import FixedLocator

from ecostudy.errors import InputError, format_suggestion
from ecostudy.interface import format_option, select_wording


class AxisLabels:
    """Replacements for axis labels and category names, applied to any number of figures.

    A key matches, in any letter case, the whole of a text or its part before the first comma.
    """

    def __init__(self, replacements: Mapping[str, str]) -> None:
        if not isinstance(replacements, Mapping) or not all(
            isinstance(text, str) for pair in replacements.items() for text in pair
        ):
            raise InputError(
                "labels must map strings to strings, such as {'elev': 'Elevation (m)'},"
                f" not {replacements!r}"
            )
        self._replacements = replacements
        self._by_casefold = {key.casefold(): text for key, text in replacements.items()}
        self._default_texts: dict[str, None] = {}  # an ordered set

    def draw_figure(self, draw: Callable[[Figure], None], figure: Figure) -> None:
        """Call `draw` on `figure`, then replace the labels."""
        draw(figure)
        if not self._replacements:
            return
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            axis.set_label_text(self._replace_text(axis.get_label_text()))
            if isinstance(axis.get_major_locator(), FixedLocator):
                names = [self._replace_text(tick.get_text()) for tick in axis.get_ticklabels()]
                axis.set_ticklabels(names)

    def check_all_used(self) -> None:
        """Raise `InputError` if a key matched nothing in the figures drawn so far."""
        keys = {key.casefold() for text in self._default_texts for key in _list_keys(text)}
        option = select_wording(command_line=format_option("label"), python="labels")
        for key in self._replacements:
            if not self._default_texts:
                raise InputError(f"{option} has no effect, since this analysis has no figure")
            if key.casefold() not in keys:
                choices = [_list_keys(text)[-1] for text in self._default_texts]
                raise InputError(
                    f"{option}: no axis is labelled '{key}'; {format_suggestion(key, choices)}"
                )

    def _replace_text(self, text: str) -> str:
        if text:
            self._default_texts[text] = None
        keys = (key.casefold() for key in _list_keys(text))
        return next((self._by_casefold[key] for key in keys if key in self._by_casefold), text)


def _list_keys(text: str) -> list[str]:
    """Return the keys that match `text`: the whole, and the part before the first comma."""
    return [text, text.partition(",")[0]]
