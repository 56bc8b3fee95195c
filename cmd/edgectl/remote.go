package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

type remoteClient = adminv1.RemoteServiceClient

// remoteCommands are those that --on can carry. The node that gets one decides whether it runs.
var remoteCommands = slices.Concat(admin.GatewayCommands, admin.FleetCommands)

// heedOn has a command and those below it run where --on says, or refuse. None may run here by mistake.
func (a *app) heedOn(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.heedOn(sub)
	}
	path := strings.Fields(cmd.CommandPath())[1:]
	possible, here := slices.Contains(remoteCommands, strings.Join(path, " ")), cmd.RunE
	if possible && cmd.Flags().Lookup("wait") == nil {
		cmd.Flags().Duration("wait", 10*time.Second, "with --on, how long to wait for the answer")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case !possible && a.standIn != nil:
			return errors.New("the command was not given by edgectl; read its answer through the admin API")
		case !cmd.Flags().Changed("on"):
			return here(cmd, args)
		case !possible:
			return fmt.Errorf("this command cannot run --on another node; these can: %s", strings.Join(remoteCommands, ", "))
		}
		calls := new(recorder)
		a.standIn = calls
		err := here(cmd, args)
		a.standIn = nil
		if failed(err) {
			return err
		}
		wait, _ := cmd.Flags().GetDuration("wait") // which is there
		return callService(a, adminv1.NewRemoteServiceClient, func(ctx context.Context, c remoteClient, _ []string) error {
			res, err := c.Ask(ctx, &adminv1.AskRequest{Target: a.on, Calls: calls.calls, Words: commandLine(path, cmd, args)})
			if err != nil {
				return err
			}
			return a.printAnswers(ctx, c, res.Id, wait, strings.HasPrefix(a.on, "@"))
		})(cmd, nil)
	}
}

// commandLine returns the words that repeat a command, without the flags that only say where and how to show it.
func commandLine(path []string, cmd *cobra.Command, args []string) []string {
	words := slices.Clone(path)
	cmd.Flags().Visit(func(f *pflag.Flag) {
		value := f.Value.String()
		if list, ok := f.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		}
		switch {
		case f.Name == "wait" || cmd.Root().PersistentFlags().Lookup(f.Name) != nil:
		case value != "" && value == f.NoOptDefVal:
			words = append(words, "--"+f.Name)
		default:
			words = append(words, "--"+f.Name+"="+value)
		}
	})
	if cmd.ArgsLenAtDash() >= 0 {
		words = append(words, "--")
	}
	for _, arg := range args {
		words = append(words, strings.ToValidUTF8(arg, "?"))
	}
	return words
}

func (a *app) answersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "answers [NUMBER]",
		Short: "List the commands that were run --on other nodes, or print the answers to one",
		Args:  cobra.MaximumNArgs(1),
	}
	wait := cmd.Flags().Duration("wait", 0, "with NUMBER, how long to wait for answers that have not come")
	cmd.RunE = callService(a, adminv1.NewRemoteServiceClient, func(ctx context.Context, c remoteClient, args []string) error {
		if len(args) == 1 {
			id, err := strconv.ParseUint(args[0], 10, 64)
			if err != nil || id == 0 {
				return usageError(cmd, fmt.Errorf(`%q is not a number from "edgectl answers"`, args[0]))
			}
			return a.printAnswers(ctx, c, id, *wait, false)
		}
		commands, err := listCommands(ctx, c, 0)
		if err != nil {
			return err
		}
		return printList(a, commands, "No commands are kept. Those for a member go when it is removed.", []string{"NUMBER", "ASKED", "ON", "COMMAND", "STATE"},
			func(c *adminv1.RemoteCommand) []string {
				return []string{fmt.Sprint(c.Id), localTime(c.Asked), c.Gateway, strings.Join(c.Words, " "), withReason(c.State, c.Error)}
			})
	})
	return cmd
}

func listCommands(ctx context.Context, c remoteClient, id uint64) (list []*adminv1.RemoteCommand, err error) {
	stream, err := c.ListCommands(ctx, &adminv1.ListCommandsRequest{Id: id})
	if err != nil {
		return nil, err
	}
	err = each(stream, func(res *adminv1.ListCommandsResponse) error {
		list = append(list, res.Command)
		return nil
	})
	return list, err
}

func isWaiting(c *adminv1.RemoteCommand) bool { return c.State == admin.Waiting }

// printAnswers waits a while for the answers to a command, and prints them. Those of a group each get a heading.
func (a *app) printAnswers(ctx context.Context, c remoteClient, id uint64, wait time.Duration, group bool) error {
	list, err := listCommands(ctx, c, id)
	for deadline := time.Now().Add(wait); err == nil && slices.ContainsFunc(list, isWaiting) && time.Now().Before(deadline); {
		time.Sleep(100*time.Millisecond + time.Duration(len(list))*time.Millisecond)
		list, err = listCommands(ctx, c, id)
	}
	later := fmt.Sprintf(`the command stays queued, and "edgectl answers %d" prints what has come`, id)
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("stopped waiting; %s", later)
	case err != nil:
		return err
	case len(list) == 0:
		return fmt.Errorf(`there is no command %d; "edgectl answers" lists those that are kept`, id)
	case len(list) == 1 && !group && isWaiting(list[0]):
		return fmt.Errorf("%s has not answered yet, and may be asleep; %s", list[0].Gateway, later)
	case len(list) == 1 && !group:
		return a.printAnswer(ctx, list[0])
	}
	waiting, failures := 0, 0
	for _, command := range list {
		heading := map[string]any{"id": id, "gateway": command.Gateway, "state": command.State, "error": command.Error}
		if err := a.print(heading, "== %s: %s", command.Gateway, withReason(command.State, command.Error)); err != nil {
			return err
		}
		switch command.State {
		case admin.Waiting:
			waiting++
		case admin.Failed:
			failures++
		default:
			if err := a.printAnswer(ctx, command); err != nil {
				a.printError(err)
				failures++
			}
		}
	}
	switch {
	case waiting > 0:
		return fmt.Errorf("no answer yet from %d of %s; %s", waiting, plural(len(list), "gateway"), later)
	case failures > 0:
		return fmt.Errorf("the command failed on %d of %s", failures, plural(len(list), "gateway"))
	}
	return nil
}

// printAnswer runs a command again, on the replies that it has had.
func (a *app) printAnswer(ctx context.Context, c *adminv1.RemoteCommand) error {
	if c.State == admin.Failed {
		return fmt.Errorf("%s: %s", c.Gateway, c.Error)
	}
	again := &app{standIn: player(c.Replies)}
	root := again.rootCommand()
	again.json, again.on = a.json, c.Gateway
	root.SetArgs(append([]string{}, c.Words...)) // nil would stand for this program's own
	if err := root.ExecuteContext(ctx); err != nil {
		return fmt.Errorf("%s: %w", c.Gateway, err)
	}
	if slices.ContainsFunc(c.Replies, (*adminv1.Reply).GetTruncated) {
		a.printAside("warning", c.Gateway+" has left out the end of a list, to keep its answer small")
	}
	return nil
}
