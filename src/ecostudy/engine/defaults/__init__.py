"""The default summary and presentation of a plug-in study."""
