package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/edged/edged/internal/terminal"
	"github.com/edged/edged/internal/version"
	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/web"
)

// serve runs the node, its admin socket and its page until work returns. Work's context ends if one of them fails.
func serve(ctx context.Context, dir string, settings config.Config, work func(context.Context, *daemon.Node, *slog.Logger) error) (err error) {
	level := new(slog.LevelVar)
	level.Set(settings.LogLevel)
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	// A closed terminal, or a tool that rotates logs, is no reason to stop delivering.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			log.Info("ignoring SIGHUP; restart edged to have it read its settings again")
		}
	}()
	n, err := startNode(ctx, dir, settings, log, level)
	if err != nil {
		return err
	}
	boundMemory(n.Config()) // a fleet's owner may have set it
	defer func() {
		if closeErr := n.Close(); !errors.Is(err, closeErr) { // work may have closed it
			err = errors.Join(err, closeErr)
		}
	}()

	failed := make(chan error, 2)
	service := &admin.Service{Node: n}
	if settings.HTTP != "" {
		listener, err := net.Listen("tcp", settings.HTTP)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --http", err)
		}
		site := web.New(service, settings.HTTP)
		service.Page = site.Link(listener.Addr())
		server := &http.Server{
			Handler: site, ReadTimeout: 10 * time.Second, WriteTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
			ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		}
		defer server.Close()
		go func() { failed <- server.Serve(listener) }()
		log.Info(`serving metrics and the status page; "edgectl status" prints its link`, "http", listener.Addr())
	}

	socket, err := admin.Listen(dir, settings.GroupAccess)
	if err != nil {
		return err
	}
	server := admin.NewServer(service)
	defer server.Stop()
	go func() { failed <- server.Serve(socket) }()
	log.Info("started", "id", n.ID(), "listen", n.Addr(), "dir", dir, "version", version.String())
	if _, err := systemd.SdNotify(false, systemd.SdNotifyReady); err != nil {
		return fmt.Errorf("telling systemd that edged is ready: %w", err)
	}
	if limit, err := systemd.SdWatchdogEnabled(false); err != nil {
		return fmt.Errorf("reading systemd's watchdog settings: %w", err)
	} else if limit > 0 {
		go feedWatchdog(n, limit/3)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- work(ctx, n, log) }()
	select {
	case err := <-done:
		return err
	case <-n.DB().Failed():
		return fmt.Errorf("the database has failed (%w); start edged again, and it mends that", n.DB().Failure())
	case err := <-failed:
		return err
	}
}

func untilStopped(ctx context.Context, _ *daemon.Node, log *slog.Logger) error {
	<-ctx.Done()
	log.Info("stopping", "cause", context.Cause(ctx))
	return nil
}

// untilFlushed prints what "edgectl flush" does.
func untilFlushed(ctx context.Context, n *daemon.Node, _ *slog.Logger) error {
	flushed, err := n.Once(ctx)
	for _, what := range flushed.Left {
		fmt.Println("Left for later:", terminal.Printable(what))
	}
	if err != nil {
		return err
	}
	if len(flushed.Waiting) > 0 {
		return fmt.Errorf("%w: %s", context.Cause(ctx), terminal.Printable(strings.Join(flushed.Waiting, "; ")))
	}
	fmt.Println("It is safe to switch off.")
	return nil
}

// feedWatchdog falls silent while the node hangs, and systemd then restarts it.
func feedWatchdog(n *daemon.Node, every time.Duration) {
	for range time.Tick(every) {
		n.Ping()
		_, _ = systemd.SdNotify(false, systemd.SdNotifyWatchdog) // the next two may get through
	}
}

func startNode(ctx context.Context, dir string, settings config.Config, log *slog.Logger, level *slog.LevelVar) (*daemon.Node, error) {
	// The folder's lock is the real guard. Asking first spares a second daemon the complaint about a busy port.
	if conn, err := admin.Dial(ctx, dir); err == nil {
		conn.Close()
		return nil, fmt.Errorf("another edged is already running on %s; stop it first, or give this one its own folder with --dir", dir)
	}
	passphrase, err := settings.Passphrase()
	if err != nil {
		return nil, err
	}
	n, err := daemon.NewOnHost(daemon.Options{Dir: dir, Config: settings, Passphrase: passphrase, Log: log, LogLevel: level, Execute: admin.Execute})
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "listen" {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return n, err
}
