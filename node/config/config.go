// Package config holds the daemon's settings, their defaults, and the TOML file that changes them.
package config

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// Config is every setting of one daemon. Start from Default.
type Config struct {
	Listen         string // where peers connect; empty for a node that only dials
	HTTP           string // the status page and metrics; empty for none
	PassphraseFile string // encrypts the keys at rest
	GroupAccess    bool   // the data folder's group may use the socket and read the inbox
	LogLevel       slog.Level

	Proxy   string   // for peers and the broker: a URL, which may hold a password
	NoProxy []string // hosts, *.domains and networks that are dialled without it

	MaxFileSize    int64 // sent or received
	SendMemory     int64 // resident, for the codec and its garbage
	ReceiveMemory  int64
	BandwidthLimit int64 // bytes a second each way, all peers together; 0 for no cap
	MinFree        int64 // disk space that new work must leave free

	Allowance    int64 // bytes a month, both ways and with headers; 0 for no limit
	AllowanceDay int   // of the month, on which it renews

	// Quotas, in bytes for each peer; 0 for none.
	SpoolQuota   int64
	PartialQuota int64
	InboxQuota   int64

	// InboxRetention is the size beyond which the oldest arrivals are deleted; 0 keeps everything.
	// It is a size and not an age because a gateway's clock cannot be trusted.
	InboxRetention int64
	ReferenceLimit int64 // bytes of references on disk, for each direction
	// OfferRetention is the size, for each peer, beyond which the oldest originals
	// that wait to be fetched are dropped; 0 keeps them all.
	OfferRetention int64
	HistoryLimit   int // deliveries that are remembered

	IdleTimeout     time.Duration // a dialled connection with nothing to do is closed
	ProgressTimeout time.Duration // a link that makes no progress is given up
	Keepalive       time.Duration // between signs of life on a connection held open through NAT
	RetryMin        time.Duration // the first back-off
	RetryMax        time.Duration // the longest

	Heartbeat     time.Duration // between reports to a fleet's owner, and between looks for missed news at its broker
	QuietAfter    time.Duration // the least silence after which a gateway counts as quiet
	FailoverAfter time.Duration // a group's member that takes no file for this long is passed over
	StuckAfter    time.Duration // files that a peer has not taken for this long are a problem

	Managed       []string // the folders inside which a fleet's owner may watch, and the cameras' URLs
	JoinTokenFile string   // holds a token with which a node outside a fleet joins one
	RemoteAdmin   bool     // a fleet's owner may run some commands here

	WatchSettle time.Duration // a watched file must stay unchanged this long
	WatchRescan time.Duration

	WakeTimeout time.Duration // of edged --once, or 0; it is not in the file
}

// Default returns the settings of a daemon without a config file.
func Default() Config {
	return Config{
		Listen:          ":7447",
		MaxFileSize:     16 << 30,
		SendMemory:      autoMemory(),
		ReceiveMemory:   autoMemory(),
		MinFree:         64 << 20,
		ReferenceLimit:  4 << 30,
		AllowanceDay:    1,
		HistoryLimit:    100_000,
		IdleTimeout:     5 * time.Minute,
		ProgressTimeout: time.Minute,
		Keepalive:       2 * time.Minute,
		RetryMin:        250 * time.Millisecond,
		RetryMax:        2 * time.Minute,
		Heartbeat:       time.Hour,
		QuietAfter:      10 * time.Minute,
		FailoverAfter:   10 * time.Minute,
		StuckAfter:      6 * time.Hour,
		WatchSettle:     5 * time.Second,
		WatchRescan:     time.Minute,
	}
}

// ServiceDir is the data folder of the packaged system service.
const ServiceDir = "/var/lib/edged"

// UserDir returns the data folder of a daemon that this user starts without naming one.
func UserDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "edged"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("this user has no home folder; name the data folder with --dir or EDGED_DIR")
	}
	return filepath.Join(home, ".local", "state", "edged"), nil
}
