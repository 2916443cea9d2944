"""The Lambda handlers and their jobs: sweep -> work queue -> analyze -> findings table -> notify."""
