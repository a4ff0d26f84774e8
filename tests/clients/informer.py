"""Follow the marked ConfigMaps of all namespaces with the official client, and print the state after each change."""

import json
import time
from typing import Any

import urllib3
from kubernetes import client, config, watch


def show(state: dict[str, str]) -> None:
    print(json.dumps(state), flush=True)


def key(item: Any) -> str:  # noqa: ANN401 - the client has no annotations
    return f"{item.metadata.namespace}/{item.metadata.name}"


def main() -> None:
    config.load_kube_config()
    read = client.CoreV1Api().list_config_map_for_all_namespaces
    listed = read(label_selector="marked")
    state = {key(item): item.metadata.resource_version for item in listed.items}
    version = listed.metadata.resource_version
    show(state)
    # It never lists again, so a lost event stays lost.
    while True:
        try:
            for event in watch.Watch().stream(read, label_selector="marked", resource_version=version):
                item = event["object"]
                version = item.metadata.resource_version
                if event["type"] == "DELETED":
                    del state[key(item)]
                else:
                    state[key(item)] = version
                show(state)
        except urllib3.exceptions.HTTPError:
            time.sleep(0.2)


if __name__ == "__main__":
    main()
