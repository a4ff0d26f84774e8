// An operator on controller-runtime, with its chart and a check of its whole life.
//
//	operator chart  FLAGS    print the manifests, for `kubectl apply --server-side --field-manager=chart`
//	operator run    FLAGS    be the operator, with the credentials of the chart's service account
//	operator check  FLAGS    as an admin, use the running operator, and print what each call gave
//	operator remove FLAGS    as an admin, delete its CRDs while it still runs, and print likewise
//
// Give all four the same flags. The cluster is that of KUBECONFIG, or else the pod's own.
// A tenant must print what a plain cluster prints.
package main

import (
	"flag"
	"fmt"
	"os"

	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"kubeveil.dev/tests/client/operator/chart"
	"kubeveil.dev/tests/client/operator/check"
	"kubeveil.dev/tests/client/operator/manager"
)

func main() {
	var values chart.Values
	flags := flag.NewFlagSet("operator chart|run|check|remove", flag.ExitOnError)
	flags.StringVar(&values.Schema, "schema", chart.Memory, "which schema the CRDs have: memory or disk")
	flags.BoolVar(&values.Admission, "admission", false, "have admission webhooks too")
	flags.IntVar(&values.Port, "port", 9443, "the webhooks' port")
	flags.StringVar(&values.Image, "image", "", "run as a pod of this image behind a Service, and not on 127.0.0.1")
	if len(os.Args) < 2 {
		flags.Usage()
		os.Exit(2)
	}
	_ = flags.Parse(os.Args[2:]) // It exits on an error.
	log.SetLogger(klog.Background())
	if err := execute(os.Args[1], values); err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

func execute(command string, values chart.Values) error {
	if values.Schema != chart.Memory && values.Schema != chart.Disk {
		return fmt.Errorf("there is no schema %q", values.Schema)
	}
	switch command {
	case "chart":
		return values.Render(os.Stdout)
	case "run":
		return manager.Run(signals.SetupSignalHandler(), config.GetConfigOrDie(), values)
	case "check":
		check.Life(config.GetConfigOrDie(), values)
	case "remove":
		check.Removal(config.GetConfigOrDie(), values)
	default:
		return fmt.Errorf("there is no command %q", command)
	}
	return nil
}
