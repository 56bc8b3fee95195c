package main

import "github.com/spf13/cobra"

func (a *app) modelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "model", Short: "Train and choose the codec's models"}
	cmd.AddCommand()
	return cmd
}
