package cli

import "os"

var forwardedSignals = map[os.Signal]string{os.Interrupt: "SIGINT"}
