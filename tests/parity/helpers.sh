# shellcheck shell=bash
# Sourced before each case.

k() { kubectl -n "$NS" "$@"; }

# await COMMAND...: retry until it succeeds, for 60 s at most.
await() {
  local deadline=$((SECONDS + 60))
  while ((SECONDS < deadline)); do "$@" >/dev/null 2>&1 && return; sleep 0.2; done
  echo "never true: $*"
  return 1
}

# new_namespace [NAME]: create it, and wait for what the controllers put in it.
new_namespace() {
  local name=${1:-$NS}
  kubectl create namespace "$name" && await kubectl -n "$name" get serviceaccount/default configmap/kube-root-ca.crt
}

# api PATH [CURL_ARGS...]: call the API server with the kubeconfig's client certificate.
api() {
  if [ ! -f "$TMP/server" ]; then
    local config
    config=$(kubectl config view --raw --minify -o json)
    jq -r '.clusters[0].cluster["certificate-authority-data"] | @base64d' <<<"$config" >"$TMP/ca"
    jq -r '.users[0].user | (.["client-certificate-data"], .["client-key-data"]) | @base64d' <<<"$config" >"$TMP/client"
    jq -r '.clusters[0].cluster.server' <<<"$config" >"$TMP/server"
  fi
  curl -sS -N --noproxy '*' --cacert "$TMP/ca" --cert "$TMP/client" "$(<"$TMP/server")$1" "${@:2}"
}

# An API group that nothing has used yet.
G=$NS.example.org

# crds: print the CRDs pools.$G and sites.$G.
crds() { sed "s/GROUP/$G/g; s/SHORT/$NS/g" crd.yaml; }

# await_crds: wait until kubectl can use both.
await_crds() { await kubectl get "pools.$G,sites.$G"; }

# custom KIND NAME [FIELDS]: print an object of one of them.
custom() { printf -- '---\n{apiVersion: %s/v1, kind: %s, metadata: {name: %s}, %s}\n' "$G" "$1" "$2" "${3:-}"; }

# gone COMMAND...: whether it fails.
gone() { ! "$@"; }
