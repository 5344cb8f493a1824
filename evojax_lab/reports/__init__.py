"""The report of a run: its tables, its figures and the page that shows them."""
