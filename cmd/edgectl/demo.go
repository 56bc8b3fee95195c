package main

import (
	"bytes"
	"fmt"
	"image/png"
	"os"

	"github.com/spf13/cobra"

	"github.com/edged/edged/cmd/edgectl/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo [IMAGE...]",
		Short: "Watch three nodes deliver images and evict a cheater",
		Long: `Watch three nodes deliver images and evict a cheater.

The nodes are real, and run inside this program on loopback, so no daemon is
needed. Without images it draws sample pages. It leaves nothing but a picture.`,
	}
	output := cmd.Flags().StringP("output", "o", "edged-demo.png", "the PNG `file` for the picture of each image's way")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		images, err := demo.Images(paths)
		if err != nil {
			return err
		}
		for _, path := range paths {
			if sameFile(path, *output) {
				return fmt.Errorf("the picture would overwrite %s; choose another --output", path)
			}
		}
		if !a.json {
			fmt.Println("Three real nodes start on loopback: camera, archive, and mallory, who cheats.")
		}
		result, err := demo.Run(cmd.Context(), images)
		if err != nil {
			return err
		}
		var picture bytes.Buffer
		if err := (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&picture, result.Picture()); err != nil {
			return err
		}
		if err := os.WriteFile(*output, picture.Bytes(), 0o666); err != nil {
			return fmt.Errorf("%w; choose another place for the picture with --output", err)
		}
		if a.json {
			return printJSON(struct {
				*demo.Result
				Picture string `json:"picture"`
			}{result, *output})
		}
		return printDemo(result, *output)
	}
	return cmd
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func printDemo(r *demo.Result, picture string) error {
	number := func(v float64) string { return fmt.Sprintf("%.2f", v) }
	deliveries := [][]string{{"   FILE", "FIDELITY", "SIZE", "ON THE WIRE", "ERROR", "THRESHOLD", "VERDICT"}}
	for _, d := range r.Deliveries {
		verdict, wire := "delivered, the same bytes", size(d.WireBytes)
		if !d.Identical {
			verdict = fmt.Sprintf("delivered, samples within %d", demo.MaxError)
		}
		if d.WireBytes < d.Bytes {
			wire += fmt.Sprintf(" (%d%%)", 100*d.WireBytes/d.Bytes)
		}
		deliveries = append(deliveries, []string{"   " + d.File, d.Fidelity, size(d.Bytes), wire, number(d.Error), number(d.Threshold), verdict})
	}
	receipts := [][]string{{"   FILE", "ERROR", "THRESHOLD", "VERDICT"}}
	for _, f := range r.FalseReceipts {
		receipts = append(receipts, []string{"   " + f.File, number(f.Error), number(f.Threshold), "false receipt, " + plural(f.Points, "point")})
	}
	var evictions [][]string
	for _, e := range r.Evictions {
		evictions = append(evictions, []string{"   " + e.By, e.Reason})
	}
	shots := [][]string{{"   FILE", "SIZE", "ON THE WIRE"}}
	for _, s := range r.Meter {
		shots = append(shots, []string{"   " + s.File, size(s.Bytes), fmt.Sprintf("%s (%d%%)", size(s.WireBytes), 100*s.WireBytes/s.Bytes)})
	}
	for _, step := range []struct {
		text string
		rows [][]string
	}{
		{"1. camera codes and seals each image for archive, which signs a proof that it rebuilt it.\n" +
			"   The last send allows a little loss, and the threshold moves to the error that is honest then.", deliveries},
		{"2. mallory adds noise to what it receives, and signs for that. camera's audit shows it.", receipts},
		{"3. camera evicts mallory, and its signed notice tells archive, which has named it as a witness.\n" +
			"   After a restart, camera still refuses to send to mallory.", evictions},
		{"4. camera sends drawn pictures of one meter, each with its own reading and sensor noise.\n" +
			"   The later ones are coded from the earlier ones, and still arrive byte for byte.", shots},
	} {
		fmt.Printf("\n%s\n\n", step.text)
		if err := printTable(step.rows); err != nil {
			return err
		}
	}
	_, err := fmt.Printf("\n%s shows each image's way. Try your own with \"edgectl demo IMAGE...\".\n", printable(picture))
	return err
}
