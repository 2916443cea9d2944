"""Tests of stack frame detection. The traces imitate each runtime's format, and are model-labelled."""

import json

import pytest

from tests.support.error_samples import (
    JAVA_ERROR,
    PROVISIONED_MESSAGE,
    PUT_ITEM_ERROR,
    THROTTLE_SAMPLES,
    THROUGHPUT_ERROR_CODE,
)
from throttle_doctor.explain.aggregation import MAX_CODE_PATHS, count_errors

PYTHON_ERROR = f"botocore.errorfactory.{THROUGHPUT_ERROR_CODE}: {PUT_ITEM_ERROR}"
NODE_ERROR = f"{THROUGHPUT_ERROR_CODE}: {PROVISIONED_MESSAGE}"

TRACES = {
    "python, with its libraries next to it": (
        f"""Traceback (most recent call last):
  File "/var/task/app.py", line 9, in handler
    save(order)
  File "/var/task/shop/store.py", line 31, in save
    order.save()
  File "/var/task/pynamodb/models.py", line 450, in save
    data = self._get_connection().put_item(*args, **kwargs)
  File "/var/lang/lib/python3.13/site-packages/botocore/client.py", line 1023, in _make_api_call
    raise error_class(parsed_response, operation_name)
{PYTHON_ERROR}""",
        ("/var/task/shop/store.py", 31, "save"),
    ),
    "python, chained": (THROTTLE_SAMPLES["boto3 logged, then chained"][0], ("/app/store.py", 9, "save")),
    "python, while handling another error": (
        f"""Traceback (most recent call last):
  File "/app/cache.py", line 4, in get
KeyError: 1

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/app/cache.py", line 6, in get
{PYTHON_ERROR}""",
        ("/app/cache.py", 6, "get"),
    ),
    "python on windows": (
        "Traceback (most recent call last):\n"
        f'  File "C:\\repo\\tasks.py", line 3, in <module>\n{PYTHON_ERROR}',
        ("C:/repo/tasks.py", 3, "<module>"),
    ),
    "lambda's error document": (
        json.dumps(
            {"errorMessage": PYTHON_ERROR, "stackTrace": ['  File "/var/task/app.py", line 9, in handler\n']}
        ),
        ("/var/task/app.py", 9, "handler"),
    ),
    "java's root cause": (
        f"""shop.NotSaved: not saved
\tat shop.Checkout.place(Checkout.java:41)
Caused by: {JAVA_ERROR}
\tat software.amazon.awssdk.services.dynamodb.DefaultDynamoDbClient.putItem(DefaultDynamoDbClient.java:4200)
\tat java.base/java.lang.reflect.Method.invoke(Method.java:580)
\tat shop.Store$$SpringCGLIB$$0.save(Unknown Source)
\tat app//shop.Store.lambda$save$0(Store.java:88)
\t... 12 more""",
        ("Store.java", 88, "shop.Store.lambda$save$0"),
    ),
    "java, asynchronous": (
        THROTTLE_SAMPLES["java, logged and wrapped"][0],
        ("Store.java", 40, "shop.Store.getItem"),
    ),
    "the enhanced client": (
        THROTTLE_SAMPLES["the enhanced client's frames"][0],
        ("Carts.java", 19, "shop.Carts.save"),
    ),
    "electrodb": (THROTTLE_SAMPLES["electrodb"][0], ("/app/tasks.js", 31, "addTask")),
    "dynamoose": (THROTTLE_SAMPLES["dynamoose's frames"][0], ("/app/cats.js", 8, "saveCat")),
    "node, anonymous": (
        f"""{NODE_ERROR}
    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)
    at async file:///var/task/index.mjs:14:3""",
        ("/var/task/index.mjs", 14, None),
    ),
    "node, bundled with the sdk": (
        f"""{NODE_ERROR}
    at de_{THROUGHPUT_ERROR_CODE}Res (/var/task/index.js:9120:21)
    at async /var/task/index.js:2210:18
    at async Runtime.saveOrder [as handler] (/var/task/index.js:30115:3)""",
        ("/var/task/index.js", 30115, "Runtime.saveOrder"),
    ),
    ".net": (
        f"""Amazon.DynamoDBv2.Model.{NODE_ERROR}
   at Amazon.DynamoDBv2.DataModel.DynamoDBContext.SaveAsync[T](T value)
   at Shop.Carts.SaveAsync(Cart cart) in C:\\src\\repo\\Carts.cs:line 27""",
        ("C:/src/repo/Carts.cs", 27, "Shop.Carts.SaveAsync"),
    ),
    ".net without symbols": (THROTTLE_SAMPLES[".net"][0], (None, None, "Shop.Cart.GetItem")),
    "ruby": (
        f"""Aws::DynamoDB::Errors::{NODE_ERROR}
/usr/local/bundle/gems/dynamoid-3.10.0/lib/dynamoid/adapter.rb:55:in 'Dynamoid::Adapter#write'
/app/models/cart.rb:12:in 'Cart#store'""",
        ("/app/models/cart.rb", 12, "Cart#store"),
    ),
    "php": (
        f"""PHP Fatal error: Uncaught {NODE_ERROR}
Stack trace:
#0 /srv/vendor/aws/aws-sdk-php/src/AwsClientTrait.php(58): Aws\\AwsClient->execute()
#1 /srv/src/Carts.php(116): Aws\\AwsClient->__call()""",
        ("/srv/src/Carts.php", 116, None),
    ),
    "go": (
        json.dumps({"error": NODE_ERROR, "stacktrace": "shop/store.(*Carts).Save\n\t/app/store/carts.go:42"}),
        ("/app/store/carts.go", 42, "shop/store.(*Carts).Save"),
    ),
    "rust": (
        f"""Error: {NODE_ERROR}
   0: anyhow::error::from
             at /root/.cargo/registry/src/anyhow-1.0.86/src/error.rs:565:25
   1: shop::carts::save
             at ./src/carts.rs:18:5""",
        ("./src/carts.rs", 18, "shop::carts::save"),
    ),
}


def extract_frames(text):
    (group,) = count_errors([text]).throttles
    return [(path.file, path.line, path.function) for path in group.code_paths]


@pytest.mark.parametrize(("text", "frame"), TRACES.values(), ids=TRACES)
def test_code_path_is_innermost_application_frame(text, frame):
    assert extract_frames(text) == [frame]
    assert extract_frames(json.dumps({"level": "error", "exception": text})) == [frame]


@pytest.mark.parametrize("name", ["boto3", "delta lake's frames"])
def test_code_paths_are_empty_without_application_frame(name):
    assert extract_frames(THROTTLE_SAMPLES[name][0]) == []


def test_code_paths_exclude_frames_with_control_characters():
    assert extract_frames(f"{NODE_ERROR}\n    at save\x1b]0;x\x07 (/app/a\x1b.js:1:1)") == []


def test_code_paths_are_capped_at_max_code_paths():
    traces = [f"{NODE_ERROR}\n    at save (/app/cart.js:{line}:3)" for line in range(1, MAX_CODE_PATHS + 2)]
    assert len(extract_frames("\n".join(traces))) == MAX_CODE_PATHS
