// Package lab is `edgectl lab`, which runs three published image ciphers so that they
// can be studied and measured. None is fit to keep a secret, and the daemon links none.
package lab

import (
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/ciphers"
)

const forStudy = "These ciphers are for study. Do not trust a secret to them: edged itself seals with HPKE."

// A Terminal is how the commands show their results.
type Terminal struct {
	JSON        func() bool
	Print       func(asJSON any, format string, args ...any) error
	PrintTable  func(rows [][]string) error
	ProgressBar func(total int64, description string, options ...progressbar.Option) *progressbar.ProgressBar
}

// Command returns the lab's commands.
func Command(t Terminal) *cobra.Command {
	cmd := &cobra.Command{Use: "lab", Short: "Run and measure three published image ciphers, for study only"}
	cmd.AddCommand(t.keygenCommand(), t.encryptCommand(), t.decryptCommand(),
		t.trainCommand(), t.tuneCommand(), t.analyzeCommand())
	for _, c := range append(cmd.Commands(), cmd) {
		c.Long = strings.TrimSpace(c.Short+".\n\n"+c.Long) + "\n\n" + forStudy
	}
	return cmd
}

func schemeFlag(cmd *cobra.Command, note string) *string {
	return cmd.Flags().String("scheme", "", "the `cipher`: "+strings.Join(ciphers.Schemes(), ", ")+note)
}

func requiredFlag(cmd *cobra.Command, name, shorthand, usage string) *string {
	value := cmd.Flags().StringP(name, shorthand, "", usage)
	cobra.CheckErr(cmd.MarkFlagRequired(name))
	return value
}

func (t Terminal) keygenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keygen --scheme CIPHER -o KEY",
		Short: "Make a key",
		Long: "tpr-bbgan also writes KEY.pub, which can encrypt and cannot decrypt.\n" +
			"A ur-cyclegan key is a trained network. This one learns from synthetic images for some\n" +
			"seconds and gives back only a rough likeness; `lab train` makes a real one from your images.",
		Args: cobra.NoArgs,
	}
	scheme, out := schemeFlag(cmd, ""), requiredFlag(cmd, "output", "o", "the key `file` to make")
	cobra.CheckErr(cmd.MarkFlagRequired("scheme"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := ciphers.CheckNewKeyPath(*out); err != nil {
			return err
		}
		key, err := ciphers.NewKey(cmd.Context(), *scheme)
		if err != nil {
			return err
		}
		files, err := key.Write(*out)
		if err != nil {
			return err
		}
		note := ""
		if key.Scheme == ciphers.CycleGAN {
			note = "; it gives back only a rough likeness, so train a real one with `edgectl lab train`"
		}
		return t.Print(map[string]any{"scheme": key.Scheme, "key_id": key.ID(), "files": files},
			"wrote %s key %s to %s%s", key.Scheme, key.ID(), strings.Join(files, " and "), note)
	}
	return cmd
}

func (t Terminal) encryptCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "encrypt --key KEY IMAGE -o OUT.png", Short: "Encrypt an image's pixels to a PNG"}
	fidelity := cmd.Flags().String("fidelity", "exact", "for tpr-bbgan, the `mode`: exact, text, bounded, or latent (no residual, as in the paper)")
	return t.cipherCommand(cmd, func(key *ciphers.Key, in, out string) (*measure.Image, error) {
		if cmd.Flags().Changed("fidelity") {
			mode, err := codec.ParseFidelity(*fidelity)
			if err == nil {
				err = key.SetFidelity(mode)
			}
			if err != nil {
				return nil, err
			}
		}
		return key.EncryptFile(in, out)
	})
}

func (t Terminal) decryptCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "decrypt --key KEY CIPHER.png -o OUT.png", Short: "Decrypt a cipher image to a PNG"}
	return t.cipherCommand(cmd, (*ciphers.Key).DecryptFile)
}

// cipherCommand gives cmd what encrypting and decrypting share.
func (t Terminal) cipherCommand(cmd *cobra.Command, run func(key *ciphers.Key, in, out string) (*measure.Image, error)) *cobra.Command {
	scheme := schemeFlag(cmd, " (default: the key's)")
	keyPath, out := requiredFlag(cmd, "key", "", "the key `file`"), requiredFlag(cmd, "output", "o", "the PNG `file` to write")
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := ciphers.CheckOutput(*out, args[0]); err != nil {
			return err
		}
		key, err := ciphers.ReadKey(*keyPath, *scheme)
		if err != nil {
			return err
		}
		m, err := run(key, args[0], *out)
		if err != nil {
			return err
		}
		entropy := measure.Entropy(m.Pix)
		return t.Print(map[string]any{"scheme": key.Scheme, "file": *out, "width": m.Width, "height": m.Height, "entropy": entropy},
			"wrote %s: %d×%d, %.4f bits a sample", *out, m.Width, m.Height, entropy)
	}
	return cmd
}
