package main

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/edged/edged/sim"
)

func (a *app) simCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sim [SCENARIO.toml]",
		Short: "Try a network of real nodes, with bad links and cheaters, inside this program",
		Long: `Try a network of real nodes, with bad links and cheaters, inside this program.

It needs no daemon. A scenario file sets flags, as name = value, and the command
line overrules it. The command fails if a file is lost, damaged or leaked, if an
honest node is evicted, or if a cheater is not.`,
		Example: "  edgectl sim --nodes 20 --cheaters 4 --report sim.html\n  edgectl sim --topology hub --nodes 50 --delay 300ms --bandwidth 100kB/s",
		Args:    cobra.MaximumNArgs(1),
	}
	scenario := sim.Default()
	settings := scenarioFlags(&scenario)
	cmd.Flags().AddFlagSet(settings)
	page := cmd.Flags().String("report", "", "also write a report with plots to this HTML `file`")
	verbose := cmd.Flags().BoolP("verbose", "v", false, "print the nodes' logs")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 {
			if err := loadScenario(args[0], settings); err != nil {
				return err
			}
		}
		if !settings.Changed("cheaters") {
			scenario.Cheaters = max(min(scenario.Cheaters, scenario.Nodes-scenario.Accusers-2), len(scenario.Cheats))
		}
		var log *slog.Logger
		if *verbose {
			log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
		}
		result, err := sim.Run(cmd.Context(), scenario, log)
		if err != nil {
			return err
		}
		if err := errors.Join(a.printResult(result), writeReport(result, *page)); err != nil {
			return err
		}
		if len(result.Failures) > 0 {
			return fmt.Errorf("the network failed (%s); --verbose shows the nodes' logs", strings.Join(result.Failures, "; "))
		}
		return nil
	}
	return cmd
}

func (a *app) printResult(r *sim.Result) error {
	if a.json {
		return printJSON(r)
	}
	upper := func(header []string) [][]string {
		return [][]string{strings.Split(strings.ToUpper(strings.Join(header, "\t")), "\t")}
	}
	peers, measures, summary := upper(sim.PeerHeader), upper(sim.MeasuresHeader), [][]string{}
	for _, p := range r.Peers {
		if p.Notable() {
			peers = append(peers, p.Row())
		}
	}
	for _, m := range r.Measures {
		measures = append(measures, m.Row())
	}
	for _, l := range r.Summary() {
		summary = append(summary, []string{l.Topic, l.Text})
	}
	if len(measures) > 1 {
		fmt.Println("TPR-BBGAN's measures, counted from the inboxes (in brackets, the paper's own):")
	}
	for i, table := range slices.DeleteFunc([][][]string{measures, peers, summary}, func(t [][]string) bool { return len(t) == 1 }) {
		if i > 0 {
			fmt.Println()
		}
		if err := printTable(table); err != nil {
			return err
		}
	}
	if len(r.Causes) > 0 {
		fmt.Printf("\nWhy the run failed:\n  %s\n", strings.Join(r.FirstCauses(), "\n  "))
	}
	return nil
}

func writeReport(r *sim.Result, path string) error {
	if path == "" {
		return nil
	}
	var page bytes.Buffer
	if err := r.WriteHTML(&page); err != nil {
		return err
	}
	if err := os.WriteFile(path, page.Bytes(), 0o666); err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	return nil
}
