"""Audits infrastructure templates: reads them (`iac`) and evaluates what a deploy would change (`deploy`)."""
