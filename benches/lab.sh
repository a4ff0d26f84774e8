# shellcheck shell=bash
# What the benchmarks of a real program share: a control plane and a gateway on loopback, which end with the script.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
port=$((20000 + RANDOM % 10000))
work=$(mktemp -d)
gateway=

cleanup() {
  local job
  for job in $(jobs -p); do kill "$job" || true; done
  wait
  "$root/tests/lab/cluster" down "$work/host"
  rm -rf "$work"
}
trap cleanup EXIT

fail() {
  echo "$*" >&2
  exit 1
}

start_host() {
  PATH=$("$root/tests/lab/cluster" tools):$PATH
  KUBECONFIG=$("$root/tests/lab/cluster" up "$work/host" "$port")
  export KUBECONFIG KUBECACHEDIR=$work/cache
}

# await WHAT COMMAND...: runs the command until it succeeds.
await() {
  local deadline=$((SECONDS + 180))
  until "${@:2}" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "timed out waiting for $1"
    sleep 1
  done
}

# start_replica PORT [WRAPPER...] KUBEVEIL: it uses the next port too. Afterwards $! is its process.
start_replica() {
  "${@:2}" serve --listen "127.0.0.1:$1" --ops-listen "127.0.0.1:$(($1 + 1))" \
    --public-url "https://127.0.0.1:$((port + 3))" --tenant-qps 0 --log-level error &
  await "the gateway" curl --silent --fail --max-time 10 "http://127.0.0.1:$(($1 + 1))/readyz"
}

# start_gateway [WRAPPER...] KUBEVEIL: the replica that clients and the host call.
start_gateway() {
  start_replica $((port + 3)) "$@"
  gateway=$!
}

stop_gateway() {
  kill "$gateway"
  wait "$gateway" || true
}

# make_tenant KUBEVEIL TENANT
make_tenant() {
  "$1" tenant create "$2" >/dev/null
  "$1" kubeconfig "$2" >"$work/$2"
}

# as TENANT ARGUMENT...: kubectl, as the tenant's admin.
as() {
  kubectl --kubeconfig "$work/$1" "${@:2}"
}

# crd KIND FIELDS: a CRD with that many described fields, of about 400 bytes each. It keeps other fields too.
crd() {
  jq --null-input --compact-output --arg kind "$1" --argjson fields "$2" '
    def named(count; value): [range(count) | {key: "field\(.)", value: value}] | from_entries;
    def open: {type: "object", "x-kubernetes-preserve-unknown-fields": true};
    def leaf: {type: "string", description: ("What this field means. " * 15)};
    (($kind | ascii_downcase) + "s") as $plural
    | (open + {properties: named($fields / 10; {type: "object", properties: named(10; leaf)})}) as $spec
    | {
        apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition",
        metadata: {name: "\($plural).example.com"},
        spec: {
          group: "example.com", scope: "Namespaced", names: {kind: $kind, plural: $plural},
          versions: [{name: "v1", served: true, storage: true,
            schema: {openAPIV3Schema: (open + {properties: {spec: $spec}})}}]
        }
      }'
}

# define TENANT: creates the CRDs on standard input, and waits until they are served.
define() {
  as "$1" create --validate=false --filename - >/dev/null || return
  await "the CRDs of $1" are_established "$1"
}

are_established() {
  as "$1" get crds --output json |
    jq --exit-status 'all(.items[]; any(.status.conditions[]?; .type == "Established" and .status == "True"))'
}
