package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/manifest"
	"github.com/edged/edged/node/delivery"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// maxReceipt keeps an image that was named by mistake from being read whole.
const maxReceipt = manifest.MaxSize + 1<<20

func (a *app) receiptCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "receipt", Short: "Export and verify the receipts that peers have signed"}
	cmd.AddCommand(a.receiptExportCommand(), a.receiptVerifyCommand())
	return cmd
}

func (a *app) receiptExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export ID -o FILE",
		Short: `Save the receipt of a transfer that "edgectl queue history" lists`,
		Args:  cobra.ExactArgs(1),
	}
	out := cmd.Flags().StringP("output", "o", "", "the `file` to write")
	_ = cmd.MarkFlagRequired("output")
	cmd.RunE = a.call(func(ctx context.Context, c client, args []string) error {
		res, err := c.GetReceipt(ctx, &adminv1.GetReceiptRequest{Id: args[0]})
		if err != nil {
			return err
		}
		if err := writeNew(*out, res.Receipt, 0o644); err != nil {
			return err
		}
		return a.print(map[string]string{"file": *out}, "Wrote %s.", *out)
	})
	return cmd
}

func (a *app) receiptVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify RECEIPT [FILE|FOLDER]",
		Short: "Check a receipt, and that it is for FILE; needs no daemon",
		Long: `Check a receipt's signature, and that it is for exactly the bytes of FILE. This needs no daemon.
The receipt of a batch is checked against a FOLDER, which must hold its files and no others.

Anyone can make a key and sign a receipt, so give --signer, or compare the ID that is printed.`,
		Args: cobra.RangeArgs(1, 2),
	}
	signer := cmd.Flags().String("signer", "", "fail unless the node with this `ID` signed it")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		v, err := readReceipt(args[0])
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("signer") {
			want, err := identity.ParseID(*signer)
			if err != nil {
				return fmt.Errorf("--signer: %w", err)
			}
			if v.Receiver != want {
				return fmt.Errorf("%s was signed by %s, not by %s", args[0], v.Receiver, want)
			}
		}
		checked := "not compared; name the file to do that"
		if len(args) == 2 {
			if err := checkCovered(v, args[1]); err != nil {
				return err
			}
			if checked = "the signer proved that it held exactly " + args[1]; v.Batch != nil {
				checked = "the signer signed for exactly the files in " + args[1]
			}
		}
		digest := hex.EncodeToString(v.Digest[:])
		fields := map[string]any{
			"signer": v.Receiver, "sender": v.Sender, "name": v.Name, "bytes": v.Size, "sha256": digest, "file_checked": len(args) == 2,
		}
		rows := [][]string{
			{"Signed by", v.Receiver.String()}, {"Sent by", v.Sender.String()},
			{"Name", v.Name}, {"Bytes", fmt.Sprint(v.Size)}, {"SHA-256", digest}, {"Contents", checked},
		}
		if b := v.Batch; b != nil {
			fields["folder"], fields["files"], fields["claimed_time"] = b.Folder, len(b.Files), b.Claimed.UTC()
			rows = append(rows, []string{"Batch", fmt.Sprintf("%s in %s", plural(len(b.Files), "file"), b.Folder)},
				[]string{"Complete", b.Claimed.UTC().Format(time.RFC3339) + ", as the signer claims; nothing vouches for its clock"})
		}
		if a.json {
			return printJSON(fields)
		}
		return printTable(rows)
	}
	return cmd
}

func readReceipt(path string) (*delivery.Verified, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxReceipt))
	if err != nil {
		return nil, err
	}
	v, err := delivery.VerifyReceipt(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return v, nil
}

func checkCovered(v *delivery.Verified, path string) error {
	if v.Batch != nil {
		return checkFolder(v.Batch, path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return v.Covers(file)
}
