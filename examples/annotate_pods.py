"""A plugin that annotates host pods. It needs grpcio-tools, and plugin.proto on PYTHONPATH."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc

messages, services = grpc.protos_and_services("plugin.proto")
PATIENCE = 300


def mutate(request: SimpleNamespace, _context: grpc.ServicerContext) -> object:
    pod = json.loads(request.object)
    pod["metadata"].setdefault("annotations", {})["example.com/checked"] = "true"
    return messages.MutateResult(object=json.dumps(pod), mutated=True)


def main() -> None:
    server = grpc.server(ThreadPoolExecutor())
    services.add_PluginServicer_to_server(SimpleNamespace(Mutate=mutate), server)
    port = server.add_insecure_port(os.environ.get("VCLUSTER_PLUGIN_ADDRESS", "127.0.0.1:0"))
    server.start()
    registration = messages.Registration(
        version="v1",
        name=os.environ["VCLUSTER_PLUGIN_NAME"],
        address=f"localhost:{port}",
        hooks=[messages.Hook(api_version="v1", kind="Pod", types=["CreatePhysical", "UpdatePhysical"])],
    )

    address = os.environ.get("KUBEVEIL_PLUGIN_LISTEN_ADDRESS", "localhost:10099")
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 1000)]
    syncer = services.VClusterStub(grpc.insecure_channel(address, options))
    known_run = None
    while True:
        try:
            run = syncer.IsLeader(messages.Empty(), wait_for_ready=True, timeout=PATIENCE).run_id
            if run != known_run:
                syncer.RegisterPlugin(registration, timeout=PATIENCE)
                known_run = run
                print("registered", flush=True)
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.DEADLINE_EXCEEDED):
                sys.exit(f"error: the syncer at {address}: {error.details()}")
        time.sleep(1)


if __name__ == "__main__":
    main()
