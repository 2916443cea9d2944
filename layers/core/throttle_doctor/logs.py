"""The structured logger that the Lambda functions share."""

from aws_lambda_powertools import Logger

logger = Logger(service="throttle-doctor")
