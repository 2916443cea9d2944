"""Maps AWS calls to the IAM permissions that they require."""

from throttle_doctor.demo.stack import ACCOUNT, REGION


def get_required_permissions(service, operation, params, account=ACCOUNT, region=REGION):
    """Return the set of (action, resource) pairs that a call requires."""

    def build_arn(resource):
        return f"arn:aws:{service}:{region}:{account}:{resource}"

    match service, operation:
        case "dynamodb", "TransactWriteItems":  # IAM authorizes each item's action separately
            writes = [write for item in params["TransactItems"] for write in item.items()]
            return {
                (f"dynamodb:{write_type}Item", build_arn(f"table/{write['TableName']}"))
                for write_type, write in writes
            }
        case "dynamodb", "ListTagsOfResource":
            resources = [params["ResourceArn"]]
        case "dynamodb", _:
            index = f"/index/{params['IndexName']}" if "IndexName" in params else ""
            resources = [
                build_arn(f"table/{name}{index}")
                for name in params.get("RequestItems") or [params["TableName"]]
            ]
        case "sqs", _:
            operation = operation.removesuffix("Batch")
            resources = [build_arn(params["QueueUrl"].rpartition("/")[2])]
        case "sns", _:
            resources = [params["TopicArn"]]
        case "sts", _:
            resources = [params["RoleArn"]]
        case "events", _:
            resources = [build_arn(f"event-bus/{entry['EventBusName']}") for entry in params["Entries"]]
        case "lambda", _:
            resources = [build_arn(f"function:{params['FunctionName']}")]
        case _, "GetInsightRuleReport":
            resources = [build_arn(f"insight-rule/{params['RuleName']}")]
        case _:
            resources = ["*"]
    return {(f"{service}:{operation}", resource) for resource in resources}
