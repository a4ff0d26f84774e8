"""A plugin made from the protocol's field numbers alone. It prints what it learns and each call, as JSON lines.

An object's annotation "do" tells the hook to misbehave.
"""

import argparse
import json
import os
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import grpc


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: str | bytes | bool) -> bytes:
    if isinstance(value, bool):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def take_varint(data: bytes) -> tuple[int, bytes]:
    if data[0] < 128:
        return data[0], data[1:]
    high, rest = take_varint(data[1:])
    return high << 7 | data[0] & 127, rest


def fields(data: bytes) -> dict[int, str]:
    found: dict[int, str] = defaultdict(str)
    while data:
        tag, data = take_varint(data)
        number, data = take_varint(data)
        if tag & 7 == 2:
            found[tag >> 3], data = data[:number].decode(), data[number:]
        else:
            found[tag >> 3] = str(number)
    return found


def show(**line: object) -> None:
    os.write(1, json.dumps(line).encode() + b"\n")


def mutate(request: bytes, context: grpc.ServicerContext) -> bytes:
    call = fields(request)
    hook_type, item = call[4], json.loads(call[3])
    metadata = item["metadata"]
    show(type=hook_type, apiVersion=call[1], kind=call[2], name=metadata["name"])
    order = metadata.get("annotations", {}).get("do")
    if order == f"refuse {hook_type}":
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "not on my watch")
    if hook_type == "CreatePhysical" and order == "rename":
        metadata["name"] = "hijacked"
    if hook_type == "CreatePhysical" and order == "babble":
        return field(1, "{") + field(2, True)
    if hook_type == "GetPhysical" and order == "hide the message":
        item["status"].pop("message", None)
    elif hook_type == "GetVirtual" and order == "show a label":
        metadata.setdefault("labels", {})["seen"] = "true"
    elif hook_type.startswith(("Get", "Delete")):
        return b""
    elif hook_type == "UpdateVirtual" and "status" in item:
        item["status"]["reason"] = hook_type
    else:
        metadata.setdefault("labels", {})[hook_type] = "python"
    return field(1, json.dumps(item)) + field(2, True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", default="v1")
    parser.add_argument("--announce", help="an address to announce in place of the true one")
    parser.add_argument("--older", action="store_true", help="call Register, and not RegisterPlugin")
    parser.add_argument("hooks", nargs="*", help="KIND:TYPE,TYPE")
    arguments = parser.parse_args()

    handlers = {"Mutate": grpc.unary_unary_rpc_method_handler(mutate)}
    server = grpc.server(
        ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("remote.Plugin", handlers)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()

    options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 500)]
    channel = grpc.insecure_channel(os.environ["KUBEVEIL_PLUGIN_LISTEN_ADDRESS"], options)

    def call(method: str, request: bytes = b"") -> dict[int, str]:
        try:
            return fields(
                channel.unary_unary(f"/remote.VCluster/{method}")(request, 120, wait_for_ready=True)
            )
        except grpc.RpcError as error:
            sys.exit(f"{error.code().name}: {error.details()}")

    name = os.environ["VCLUSTER_PLUGIN_NAME"]
    if arguments.older:
        show(context=call("Register", field(1, name)))
    else:
        request = field(1, arguments.version) + field(2, name)
        request += field(3, arguments.announce or f"localhost:{port}")
        for hook in arguments.hooks:
            kind, types = hook.split(":")
            request += field(
                4, field(1, "v1") + field(2, kind) + b"".join(field(3, t) for t in types.split(","))
            )
        call("RegisterPlugin", request)
        show(context=call("GetContext"))
    while 1 not in (leader := call("IsLeader")):
        time.sleep(0.2)
    show(leader=leader)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
