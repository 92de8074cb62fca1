"""Readers for delimited text, Excel, Parquet and MARK files, and header detection."""
