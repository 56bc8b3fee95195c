package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/edged/edged/internal/snapshot"
)

// settings maps each name in the file to its field.
func (c *Config) settings() map[string]setting {
	return map[string]setting{
		"listen":           address(&c.Listen),
		"http":             address(&c.HTTP),
		"proxy":            proxyURL(&c.Proxy),
		"no_proxy":         hosts(&c.NoProxy),
		"passphrase_file":  text(&c.PassphraseFile),
		"group_access":     boolean(&c.GroupAccess),
		"log_level":        level(&c.LogLevel),
		"max_file_size":    size(&c.MaxFileSize, 1),
		"send_memory":      memory(&c.SendMemory),
		"receive_memory":   memory(&c.ReceiveMemory),
		"bandwidth_limit":  rate(&c.BandwidthLimit),
		"allowance":        allowance(&c.Allowance),
		"allowance_day":    dayOfMonth(&c.AllowanceDay),
		"min_free":         size(&c.MinFree, 0),
		"spool_quota":      size(&c.SpoolQuota, 0),
		"partial_quota":    size(&c.PartialQuota, 0),
		"inbox_quota":      size(&c.InboxQuota, 0),
		"inbox_retention":  size(&c.InboxRetention, 0),
		"reference_limit":  size(&c.ReferenceLimit, 0),
		"offer_retention":  size(&c.OfferRetention, 0),
		"history_limit":    count(&c.HistoryLimit),
		"idle_timeout":     duration(&c.IdleTimeout, time.Second),
		"progress_timeout": duration(&c.ProgressTimeout, time.Second),
		"keepalive":        duration(&c.Keepalive, 10*time.Second),
		"retry_min":        duration(&c.RetryMin, 10*time.Millisecond),
		"retry_max":        duration(&c.RetryMax, time.Second),
		"heartbeat":        duration(&c.Heartbeat, time.Second),
		"quiet_after":      duration(&c.QuietAfter, time.Second),
		"failover_after":   duration(&c.FailoverAfter, time.Second),
		"stuck_after":      duration(&c.StuckAfter, time.Second),
		"managed":          sources(&c.Managed),
		"join_token_file":  text(&c.JoinTokenFile),
		"remote_admin":     boolean(&c.RemoteAdmin),
		"watch_settle":     duration(&c.WatchSettle, 100*time.Millisecond),
		"watch_rescan":     duration(&c.WatchRescan, time.Second),
	}
}

// Set changes the setting that the file calls name.
func (c *Config) Set(name, value string) error {
	settings := c.settings()
	s, ok := settings[name]
	if !ok {
		return fmt.Errorf("unknown setting %q; the settings are %s", name, strings.Join(slices.Sorted(maps.Keys(settings)), ", "))
	}
	if err := s.set(value); err != nil && (snapshot.IsURL(value) || name == "proxy") {
		return fmt.Errorf("%s cannot be that URL: %w", name, err) // which may hold a password
	} else if err != nil {
		return fmt.Errorf("%s cannot be %q: %w", name, value, err)
	}
	return nil
}

// String returns the settings as a config file.
func (c Config) String() string {
	values := map[string]any{}
	for name, s := range c.settings() {
		values[name] = s.get()
	}
	data, _ := toml.Marshal(values) // strings, numbers and booleans cannot fail
	return string(data)
}

// Load returns the defaults as changed by the TOML file at path.
// An unknown or malformed setting is an error that gives its line.
func Load(path string) (Config, error) { return Default().load(path) }

// InFolder returns c as changed by the edged.toml of a data folder, if it has one.
func (c Config) InFolder(dir string) (Config, error) {
	changed, err := c.load(filepath.Join(dir, "edged.toml"))
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	return changed, err
}

func (c Config) load(path string) (Config, error) {
	data, err := ReadText(path)
	if err != nil {
		return Config{}, fmt.Errorf("read the config file: %w", err)
	}
	if line, err := c.parse(data); err != nil {
		return Config{}, fmt.Errorf("%s, line %d: %w", path, line, err)
	}
	for _, file := range []*string{&c.PassphraseFile, &c.JoinTokenFile} {
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(filepath.Dir(path), *file)
		}
	}
	return c, nil
}

// parse reads data twice: the decoder judges its syntax, but only the parser tells a value's line.
func (c *Config) parse(data []byte) (line int, err error) {
	if err := toml.Unmarshal(data, new(map[string]any)); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = syntax.Position()
		}
		return line, fmt.Errorf(`%w; write each setting once, as name = "value"`, err)
	}
	var p unstable.Parser
	for p.Reset(data); p.NextExpression(); {
		expr := p.Expression()
		var key []string
		for parts := expr.Key(); parts.Next(); {
			key = append(key, string(parts.Node().Data))
			line = p.Shape(parts.Node().Raw).Start.Line
		}
		name := strings.Join(key, ".")
		if expr.Kind != unstable.KeyValue {
			return line, fmt.Errorf("the file has no sections; remove the heading %q", name)
		}
		value := expr.Value()
		if value.Kind == unstable.Array && c.settings()[name].list {
			for items := value.Children(); items.Next(); {
				if err := c.Set(name, string(items.Node().Data)); err != nil {
					return line, err
				}
			}
			continue
		}
		if value.Kind == unstable.Array || value.Kind == unstable.InlineTable {
			return line, fmt.Errorf("%q takes a single value, not a list", name)
		}
		if err := c.Set(name, string(value.Data)); err != nil {
			return line, err
		}
	}
	return line, p.Error()
}
