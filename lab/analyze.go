package lab

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/edged/edged/internal/report"
	"github.com/edged/edged/lab/internal/analysis"
	"github.com/edged/edged/lab/internal/ciphers"
)

func (t Terminal) analyzeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "analyze IMAGE|DIR... [--key KEY]... [-o REPORT.html]",
		Short: "Measure and attack the three ciphers beside the daemon's own sealing",
		Long: "The first image is measured. The next 16 are the attacker's known plaintexts,\n" +
			"and synthetic images make up for any that are missing.",
		Args: cobra.MinimumNArgs(1),
	}
	out := cmd.Flags().StringP("output", "o", "lab-report.html", "the report `file` to write")
	keyPaths := cmd.Flags().StringArray("key", nil, "a key `file`; a scheme without one gets a new key")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var keys []*ciphers.Key
		for _, path := range *keyPaths {
			key, err := ciphers.ReadKey(path, "")
			if err != nil {
				return err
			}
			keys = append(keys, key)
		}
		var result *analysis.Result
		err := ciphers.WriteReport(*out, args, func() (_ *report.Page, err error) {
			bar := t.ProgressBar(analysis.Stages, "analysing")
			if result, err = analysis.Run(cmd.Context(), args, keys, func() { _ = bar.Add(1) }); err != nil {
				return nil, err
			}
			return result.Page(), nil
		})
		if err != nil {
			return err
		}
		if t.JSON() {
			return t.Print(result, "")
		}
		fmt.Println(result.Finding())
		rows := [][]string{{"CIPHER", "DECRYPTED", "ENTROPY", "NPCR PIXEL", "NPCR KEY", "CPU", "FROM KNOWN PLAINTEXTS"}}
		for _, c := range result.Columns {
			rows = append(rows, []string{
				c.Name, c.Decrypted.String(), fmt.Sprintf("%.4f", c.Entropy), fmt.Sprintf("%.2f%%", c.PixelChanged.NPCR),
				fmt.Sprintf("%.2f%%", c.KeyChanged.NPCR), fmt.Sprintf("%.2f s", c.EncryptSeconds), c.Attacks.Best().String(),
			})
		}
		if err := t.PrintTable(rows); err != nil {
			return err
		}
		if result.StarterKey {
			fmt.Println("The ur-cyclegan key had only seconds of training: pass --key one from `edgectl lab train`.")
		}
		return t.Print(nil, "A guess without the cipher image gives %s. The full report, which introduces each cipher, is in %s", result.Guess, *out)
	}
	return cmd
}
