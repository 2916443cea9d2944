"""Data types for evidence and results, and DynamoDB's limits. Makes no AWS calls and no diagnosis."""
