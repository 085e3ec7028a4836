package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"bulkhead/internal/api"
)

func egressCommands(s *session) *cobra.Command {
	return group("egress", "Control which outside hosts forks can connect to",
		withDestinations(command[api.EgressChange, api.Egress]{Operation: api.EgressAllow, show: showEgress}.cobra(s)),
		withDestinations(command[api.EgressChange, api.Egress]{Operation: api.EgressDeny, show: showEgress}.cobra(s)),
		command[api.EgressLimitParams, api.Egress]{Operation: api.EgressLimit, show: showEgress}.cobra(s),
		command[api.Named, api.EgressReport]{Operation: api.EgressLog, show: showEgressLog}.cobra(s),
	)
}

// withDestinations takes the arguments that follow the repo as --to.
func withDestinations(cmd *cobra.Command) *cobra.Command {
	cmd.Use += " DESTINATION..."
	cmd.Args = cobra.MatchAll(restAs("to", cmd.Args), func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("to") {
			return errors.New("name a destination after the repo")
		}
		return nil
	})
	return cmd
}

func showEgress(w io.Writer, egress api.Egress) {
	rows := [][]string{{"Name", egress.Name}}
	for _, rule := range egress.Rules {
		rows = append(rows, []string{map[bool]string{true: "Allow", false: "Deny"}[rule.Allow], rule.To})
	}
	ceiling := "not set"
	if egress.Ceiling != nil {
		ceiling = cmp.Or(strings.Join(egress.Ceiling, " "), "nothing")
	}
	table(w, append(rows, []string{"Default", cmp.Or(strings.Join(egress.Default, " "), "nothing")}, []string{"Ceiling", ceiling}))
}

func showEgressLog(w io.Writer, report api.EgressReport) {
	showEgress(w, report.Egress)
	if len(report.Destinations) == 0 {
		fmt.Fprintln(w, "\nNothing has passed the gateway, or tried to.")
		return
	}
	fmt.Fprintln(w)
	egressSection(report.Destinations).show(w)
}

func egressSection(counts []api.EgressCount) section {
	return sectionOf("Egress", []string{"Destination", "Verdict", "Count", "Sent", "Received", "Reason"}, counts, func(count api.EgressCount) []string {
		destination := count.Host
		if count.Port != 0 {
			destination = net.JoinHostPort(count.Host, strconv.Itoa(count.Port))
		}
		return []string{
			destination, count.Verdict, strconv.FormatInt(count.Count, 10),
			units.HumanSize(float64(count.Sent)), units.HumanSize(float64(count.Received)), count.Reason,
		}
	})
}
