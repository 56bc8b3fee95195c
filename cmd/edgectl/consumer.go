package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) consumerCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "consumer", Short: `Look after the places that "edgectl consume" keeps`}
	cmd.AddCommand(&cobra.Command{
		Use:   "list",
		Short: "List the consumers, and what waits for each",
		Args:  cobra.NoArgs,
		RunE:  callService(a, adminv1.NewConsumerServiceClient, a.listConsumers),
	}, &cobra.Command{
		Use:   "skip NAME",
		Short: "Set aside the file that a consumer is at; it is kept, and tried again later",
		Args:  cobra.ExactArgs(1),
		RunE: callService(a, adminv1.NewConsumerServiceClient, func(ctx context.Context, c adminv1.ConsumerServiceClient, args []string) error {
			res, err := c.SkipConsumer(ctx, &adminv1.SkipConsumerRequest{Name: args[0]})
			if err != nil {
				return err
			}
			return a.print(res.Arrival, "Set %s aside. It is kept, and tried again each hour.", printable(res.Arrival.Path))
		}),
	}, &cobra.Command{
		Use:   "retry NAME",
		Short: "Have a running consumer try now the files that it has set aside",
		Args:  cobra.ExactArgs(1),
		RunE: callService(a, adminv1.NewConsumerServiceClient, func(ctx context.Context, c adminv1.ConsumerServiceClient, args []string) error {
			if _, err := c.RetryConsumer(ctx, &adminv1.RetryConsumerRequest{Name: args[0]}); err != nil {
				return err
			}
			return a.print(map[string]string{"name": args[0]}, "%s tries them again once no new file waits.", args[0])
		}),
	}, &cobra.Command{
		Use:   "remove NAME",
		Short: "Forget a consumer, so that no files are kept for it",
		Args:  cobra.ExactArgs(1),
		RunE: callService(a, adminv1.NewConsumerServiceClient, func(ctx context.Context, c adminv1.ConsumerServiceClient, args []string) error {
			if _, err := c.RemoveConsumer(ctx, &adminv1.RemoveConsumerRequest{Name: args[0]}); err != nil {
				return err
			}
			return a.print(map[string]string{"name": args[0]}, "Removed consumer %s.", args[0])
		}),
	})
	return cmd
}

func (a *app) listConsumers(ctx context.Context, c adminv1.ConsumerServiceClient, _ []string) error {
	res, err := c.ListConsumers(ctx, &adminv1.ListConsumersRequest{})
	if err != nil {
		return err
	}
	err = printList(a, res.Consumers, `No consumers. Start one with "edgectl consume NAME -- COMMAND".`,
		[]string{"NAME", "STATE", "WAITING", "NEXT"},
		func(c *adminv1.Consumer) []string {
			state := withReason("stopped", c.Error)
			if c.Running {
				state = cmp.Or(c.Error, "running")
			}
			return []string{c.Name, state, fmt.Sprint(c.Waiting), orDash(c.Next.GetPath())}
		})
	for _, c := range res.Consumers {
		if err != nil || a.json || c.Skipped == 0 {
			continue
		}
		fmt.Printf("\n%s has set %d aside:\n", c.Name, c.Skipped)
		for _, file := range c.SkippedFiles {
			fmt.Println(" ", printable(file.Path))
		}
	}
	return err
}
