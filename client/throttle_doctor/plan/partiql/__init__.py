"""Static analysis of a PartiQL statement: how DynamoDB would execute it, and what it would consume."""
