"""Builds remedies: the settings to change, the AWS calls to make, their cost and their simulated effect."""
