"""One module for each cause of throttling, with its detection and remedies. catalog.py orders them."""
