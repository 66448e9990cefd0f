"""Starts MiniStack with what real templates need and it lacks.

The stand-in for a resource type has a physical id and does nothing else, so it proves nothing about
its properties.
"""

# MiniStack is installed apart from the linters, and has no types.
# mypy: disable-error-code="import-not-found"

import copy
import uuid
from collections.abc import Callable
from typing import Any

from ministack.app import main
from ministack.core.responses import get_account_id, request_scope
from ministack.services import s3, ssm
from ministack.services.cloudformation import changesets, engine, handlers
from ministack.services.cloudformation.provisioners import (
    _RESOURCE_HANDLERS as HANDLERS,
)

Handler = Callable[..., Any]
Mapping = dict[str, Any]

MISSING_TYPES = [
    "AWS::ApplicationAutoScaling::ScalableTarget",
    "AWS::ApplicationAutoScaling::ScalingPolicy",
    "AWS::EC2::EgressOnlyInternetGateway",
    "AWS::EC2::NetworkAcl",
    "AWS::EC2::NetworkAclEntry",
    "AWS::EC2::SecurityGroupIngress",
    "AWS::EC2::SubnetNetworkAclAssociation",
    "AWS::EC2::VPCCidrBlock",
    "AWS::RDS::EventSubscription",
]


def create_stand_in(
    logical_id: str, properties: Mapping, stack: str
) -> tuple[str, Mapping]:
    return f"{stack}-{logical_id}-{uuid.uuid4().hex[:12]}", {}


def write_exports(logical_id: str, properties: Mapping, stack: str) -> Any:
    """Does what CDK's writer of a reference across regions does, without running its code."""
    writer = properties["WriterProps"]
    with request_scope(get_account_id(), writer["region"]):
        for name, value in writer["exports"].items():
            ssm._put_parameter(
                {"Name": name, "Value": value, "Type": "String", "Overwrite": True}
            )
    return f"{stack}-{logical_id}", {}


def read_exports(logical_id: str, properties: Mapping, stack: str) -> Any:
    """The same for its reader, whose attributes are the values that it was given."""
    return f"{stack}-{logical_id}", dict(properties["ReaderProps"]["imports"])


def with_other_regions(resolve: Handler) -> Handler:
    """Lets `Fn::GetStackOutput` read in its `Region`, which MiniStack ignores."""

    def handle(value: Any, *arguments: Any, **options: Any) -> Any:
        call = value.get("Fn::GetStackOutput") if isinstance(value, dict) else None
        region = call.get("Region") if isinstance(call, dict) else None
        if not isinstance(region, str):
            return resolve(value, *arguments, **options)
        with request_scope(get_account_id(), region):
            return resolve(value, *arguments, **options)

    return handle


def with_vpc_attributes(handler: Handler, properties_at: int) -> Handler:
    """Adds the attributes that MiniStack's VPC lacks to what its `create` or `update` returns."""

    def handle(*arguments: Any, **options: Any) -> Any:
        physical_id, attributes = handler(*arguments, **options)
        block = arguments[properties_at].get("CidrBlock")
        return physical_id, {
            "CidrBlock": block,
            "Ipv6CidrBlocks": ["2001:db8::/56"],
            **attributes,
        }

    return handle


def with_numeric_count(create: Handler) -> Handler:
    """Lets an ECS service's `DesiredCount` be text, as it is when it comes from a parameter."""

    def handle(logical_id: str, properties: Mapping, stack: str) -> Any:
        count = int(properties.get("DesiredCount", 1))
        return create(logical_id, {**properties, "DesiredCount": count}, stack)

    return handle


def with_lower_case_booleans(resolve: Handler) -> Handler:
    """Lets `AllowedValues: [true, false]` allow `true`, where MiniStack wants Python's `True`."""

    def handle(template: Mapping, *arguments: Any, **options: Any) -> Any:
        parameters = copy.deepcopy(template.get("Parameters") or {})
        for parameter in parameters.values():
            allowed = parameter.get("AllowedValues") or []
            allowed += [
                str(value).lower() for value in allowed if isinstance(value, bool)
            ]
        return resolve({**template, "Parameters": parameters}, *arguments, **options)

    return handle


def with_default_kms_key(resolve: Handler) -> Handler:
    """Lets an upload ask for `aws:kms` and name no key, for which S3 takes its own."""

    def handle(headers: Mapping, bucket: str) -> Any:
        default = {"x-amz-server-side-encryption-aws-kms-key-id": "alias/aws/s3"}
        return resolve({**default, **headers}, bucket)

    return handle


def with_values_for_sam(apply: Handler) -> Handler:
    """Gives SAM the parameters' values, as AWS does. MiniStack leaves it only their defaults."""

    def handle(template: Mapping, provided: Any = None, previous: Any = None) -> Any:
        declared = template.get("Parameters")
        if not declared or "AWS::Serverless" not in str(template.get("Transform")):
            return apply(template, provided, previous)
        values = engine._transform_parameters(template, provided, previous)
        filled = copy.deepcopy(declared)
        for name, value in values.items():
            filled[name]["Default"] = value
        processed = apply({**template, "Parameters": filled}, provided, previous)
        processed["Parameters"] = declared
        return processed

    return handle


s3._resolve_sse_write_headers = with_default_kms_key(s3._resolve_sse_write_headers)
for module in (changesets, handlers):
    module._apply_transforms = with_values_for_sam(module._apply_transforms)
for module in (changesets, engine, handlers):
    module._resolve_parameters = with_lower_case_booleans(module._resolve_parameters)
engine._resolve_refs = with_other_regions(engine._resolve_refs)
for name in MISSING_TYPES:
    HANDLERS.setdefault(name, {"create": create_stand_in, "delete": lambda *_: None})
for name, create in (("Writer", write_exports), ("Reader", read_exports)):
    HANDLERS[f"Custom::CrossRegionExport{name}"] = {
        "create": create,
        "delete": lambda *_: None,
    }
vpc = HANDLERS["AWS::EC2::VPC"]
vpc["create"] = with_vpc_attributes(vpc["create"], 1)
vpc["update"] = with_vpc_attributes(vpc["update"], 2)
service = HANDLERS["AWS::ECS::Service"]
service["create"] = with_numeric_count(service["create"])
main()
