// Edged is the daemon: it delivers queued files to its peers, and puts theirs into its inbox.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/edged/edged/internal/version"
	"github.com/edged/edged/node/config"
)

const usage = `edged delivers images between gateways. Control it with edgectl.

Usage:
  edged [--dir DIR] [--listen HOST:PORT] [--http HOST:PORT] [--config FILE]
  edged --once [--timeout DURATION]

Flags:
`

// settingFlags maps each flag that overrides a setting to that setting.
var settingFlags = map[string]string{"listen": "listen", "http": "http", "passphrase-file": "passphrase_file"}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "edged:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	flags := pflag.NewFlagSet("edged", pflag.ContinueOnError)
	flags.SortFlags = false
	dir := flags.String("dir", os.Getenv("EDGED_DIR"), "the data `folder` (default: $EDGED_DIR, else ~/.local/state/edged)")
	flags.String("listen", config.Default().Listen, "the `HOST:PORT` where peers connect, or \"off\"")
	flags.String("http", "", "serve the status page and metrics on `HOST:PORT`")
	file := flags.String("config", "", "the settings `file` (default: DIR/edged.toml, if it exists)")
	flags.String("passphrase-file", "", "encrypt the keys with the passphrase in this `file`")
	once := flags.Bool("once", false, "exchange what waits both ways, and exit: with 0 if all is done, with 1 at the timeout")
	timeout := flags.Duration("timeout", 5*time.Minute, "how long --once may try")
	check := flags.Bool("check", false, "print the settings that would be used, and exit")
	showVersion := flags.Bool("version", false, "print the version, and exit")
	help := flags.BoolP("help", "h", false, "print this help, and exit")
	switch err := flags.Parse(os.Args[1:]); {
	case err != nil:
		return fmt.Errorf("%w; see edged --help", err)
	case flags.NArg() > 0:
		return fmt.Errorf(`unexpected argument %q; commands go to edgectl, and "edged --help" lists the flags`, flags.Arg(0))
	case flags.Changed("timeout") && !*once:
		return errors.New("--timeout needs --once")
	case *timeout < time.Millisecond:
		return errors.New("--timeout must be a time such as 90s or 5m")
	case *help:
		fmt.Print(usage, flags.FlagUsages())
		return nil
	case *showVersion:
		fmt.Println("edged version", version.String())
		return nil
	}

	if *dir == "" {
		if *dir, err = config.UserDir(); err != nil {
			return err
		}
	}
	if *dir, err = filepath.Abs(*dir); err != nil {
		return err
	}
	settings, err := loadSettings(flags, *dir, *file)
	if err != nil {
		return err
	}
	if *check {
		fmt.Print(settings)
		return nil
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A later signal kills. One that comes at once does not, since timeout(1) sends two.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	syscall.Umask(0o027)
	tuneCollector(settings)
	if !*once {
		return serve(ctx, *dir, settings, untilStopped)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, *timeout, fmt.Errorf("not finished after %v", *timeout))
	defer cancel()
	settings.WakeTimeout = *timeout
	return serve(ctx, *dir, settings, untilFlushed)
}

// loadSettings lays the file over the defaults, and the flags over both.
func loadSettings(flags *pflag.FlagSet, dir, file string) (settings config.Config, err error) {
	if file != "" {
		settings, err = config.Load(file)
	} else {
		settings, err = config.Default().InFolder(dir)
	}
	if err != nil {
		return settings, err
	}
	for flag, setting := range settingFlags {
		if flags.Changed(flag) {
			if err := settings.Set(setting, flags.Lookup(flag).Value.String()); err != nil {
				return settings, fmt.Errorf("--%s: %w", flag, err)
			}
		}
	}
	return settings, nil
}
