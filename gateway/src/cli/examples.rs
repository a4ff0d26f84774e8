//! The examples at the end of each command's help.

pub(super) const ALL: &str = "\
Examples:
  # Try it without a cluster
  kubeveil dev

  # Set up a host, and hand a team its kubeconfig
  kubeveil init
  kubeveil serve --public-url https://k8s.example.com:8443
  kubeveil tenant create acme
  kubeveil kubeconfig acme > acme.kubeconfig";

pub(super) const DEV: &str = "\
Examples:
  # Keep the cluster's data in this project
  kubeveil dev --data-dir .cluster";

pub(super) const INIT: &str = "\
Examples:
  # See what would be installed
  kubeveil init --dry-run

  # Install or upgrade, for a configuration file
  kubeveil init --config gateway.yaml";

pub(super) const SERVE: &str = "\
Examples:
  # Behind a load balancer that passes TLS through
  kubeveil serve --public-url https://k8s.example.com --config gateway.yaml --log-format json";

pub(super) const TENANT: &str = "\
Examples:
  kubeveil tenant create acme
  kubeveil tenant list -o json
  kubeveil tenant list -o wide -l team=shop
  kubeveil tenant describe acme
  kubeveil tenant adopt acme shop --dry-run
  kubeveil tenant backup acme -o acme.backup
  kubeveil tenant restore acme -f acme.backup
  kubeveil tenant sleep acme
  kubeveil tenant delete acme --yes

  # A preview that goes by itself, unless it is extended
  kubeveil tenant create pr-12 --template preview --ttl 48h
  kubeveil tenant extend pr-12 --ttl 48h";

pub(super) const KUBECONFIG: &str = "\
Examples:
  # For the tenant's admin
  kubeveil kubeconfig acme > acme.kubeconfig

  # For one user, for a working day
  kubeveil kubeconfig acme --user ann --group developers --ttl 10h > ann.kubeconfig

  # As a further context in your own kubeconfig
  kubeveil kubeconfig acme --merge";

pub(super) const REVOKE: &str = "\
Examples:
  kubeveil revoke acme --user ann";

pub(super) const CERTS: &str = "\
Examples:
  kubeveil certs status

  # Replace the CA, and hand out new kubeconfigs between the two steps
  kubeveil certs rotate-ca start
  kubeveil certs rotate-ca finish";

pub(super) const DOCTOR: &str = "\
Examples:
  kubeveil doctor

  # Try an address before you hand it out
  kubeveil doctor --server https://k8s.example.com";

pub(super) const CHECK: &str = "\
Examples:
  # With the host's kubeconfig
  helm template web ./chart --include-crds | kubeveil check --tenant acme -f -

  # With the tenant's own
  kubeveil check --kubeconfig acme.kubeconfig -f manifests.yaml";

pub(super) const EXPLAIN: &str = "\
Examples:
  # Where does this request go?
  kubeveil explain --tenant acme /api/v1/namespaces/shop/pods/web

  # Which fields change, with my rules for custom resources?
  kubeveil explain --tenant acme -f manifests.yaml --config gateway.yaml

  # What does the tenant see of this object of the host?
  kubectl get pod web -n acme--shop -o yaml | \
  kubeveil explain --tenant acme --to tenant -f - -o yaml";

pub(super) const UNINSTALL: &str = "\
Examples:
  # See what would be deleted
  kubeveil uninstall --dry-run

  # Delete it, without being asked
  kubeveil uninstall --yes";

pub(super) const COMPLETIONS: &str = "\
Examples:
  source <(kubeveil completions bash)
  kubeveil completions zsh > \"${fpath[1]}/_kubeveil\"
  kubeveil completions fish > ~/.config/fish/completions/kubeveil.fish";
