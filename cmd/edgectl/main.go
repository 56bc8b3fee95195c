// Edgectl controls a running edged: it pairs peers, sends files and shows what arrived.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/edged/edged/internal/version"
	"github.com/edged/edged/lab"
)

// app holds the flags that every command takes.
type app struct {
	dir  string
	json bool
	on   string

	standIn grpc.ClientConnInterface // takes the daemon's place, for a command that runs elsewhere
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	a := new(app)
	if err := a.rootCommand().ExecuteContext(ctx); err != nil {
		a.printError(err)
		os.Exit(1)
	}
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "edgectl",
		Short:         "Send images between gateways, through the edged on this one",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().StringVar(&a.dir, "dir", os.Getenv("EDGED_DIR"),
		"the daemon's data `folder` (default: $EDGED_DIR, else your own daemon's, else the system service's)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, one object on each line")
	root.PersistentFlags().StringVar(&a.on, "on", "", "run the command on a fleet's member, or on each of a group: `NAME|@GROUP`")
	root.AddCommand(
		a.idCommand(),
		a.peerCommand(),
		a.sendCommand(),
		a.statusCommand(),
		a.logCommand(),
		a.allowanceCommand(),
		a.queueCommand(),
		a.flushCommand(),
		a.inboxCommand(),
		a.fetchCommand(), a.discardCommand(),
		a.consumeCommand(),
		a.consumerCommand(),
		a.exportCommand(),
		a.importCommand(),
		a.watchCommand(),
		a.receiptCommand(),
		a.keyCommand(),
		a.backupCommand(),
		a.repairCommand(),
		a.restoreCommand(),
		a.modelCommand(),
		a.demoCommand(),
		a.simCommand(),
		a.fleetCommand(),
		a.answersCommand(),
		manCommand(),
		lab.Command(a.terminal()),
	)
	explainUsage(root)
	a.heedOn(root)
	return root
}

func (a *app) terminal() lab.Terminal {
	return lab.Terminal{JSON: func() bool { return a.json }, Print: a.print, PrintTable: printTable, ProgressBar: a.progressBar}
}
