"""Parses infrastructure as code (CloudFormation and Terraform) into declared tables and proposed changes."""
