package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/edged/edged/internal/snapshot"
	"github.com/edged/edged/node/internal/proxy"
)

// A setting is one field of a Config.
type setting struct {
	set  func(value string) error // parses a value into the field, or says how to write it
	get  func() any               // the field as the file would give it
	list bool                     // set adds an item
}

func text(to *string) setting {
	return setting{get: func() any { return *to }, set: func(value string) error {
		*to = value
		return nil
	}}
}

func sources(to *[]string) setting {
	return setting{list: true, get: func() any { return append([]string{}, *to...) }, set: func(value string) error {
		if snapshot.IsURL(value) {
			if snapshot.Shown(value) != value {
				return errors.New(`write a camera's URL without its login and query, such as "http://192.168.1.20/snapshot.jpg"`)
			}
		} else if value = filepath.Clean(value); !filepath.IsAbs(value) {
			return errors.New(`write a list of absolute paths or cameras' URLs, such as ["/srv/camera"]`)
		}
		*to = append(slices.Clip(*to), value)
		return nil
	}}
}

// proxyURL is printed without its password.
func proxyURL(to *string) setting {
	return setting{get: func() any {
		u, _ := proxy.Parse(*to)
		return cmp.Or(u.Redacted(), "off")
	}, set: func(value string) (err error) {
		if value == "" || value == "off" {
			*to = ""
			return nil
		}
		*to = value
		_, err = proxy.Parse(value)
		return err
	}}
}

func hosts(to *[]string) setting {
	return setting{list: true, get: func() any { return append([]string{}, *to...) }, set: func(value string) error {
		_, _, notNetwork := net.ParseCIDR(value)
		if notNetwork != nil && net.ParseIP(value) == nil && strings.ContainsAny(value, ":/@, ") {
			return errors.New(`write a list of hosts, domains or networks without ports, such as ["hub", "*.lan", "192.168.0.0/16"]`)
		}
		if strings.HasPrefix(value, ".") {
			value = "*" + value
		}
		*to = append(slices.Clip(*to), value)
		return nil
	}}
}

func boolean(to *bool) setting {
	return setting{get: func() any { return *to }, set: func(value string) (err error) {
		if *to, err = strconv.ParseBool(value); err != nil {
			return errors.New("write true or false")
		}
		return nil
	}}
}

func level(to *slog.Level) setting {
	return setting{get: func() any { return strings.ToLower(to.String()) }, set: func(value string) error {
		if to.UnmarshalText([]byte(value)) != nil {
			return errors.New(`write "debug", "info", "warn" or "error"`)
		}
		return nil
	}}
}

func address(to *string) setting {
	return setting{get: func() any { return cmp.Or(*to, "off") }, set: func(value string) error {
		if value == "" || value == "off" {
			*to = ""
			return nil
		}
		_, port, _ := net.SplitHostPort(value)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return errors.New(`write HOST:PORT, such as "127.0.0.1:7447" or ":7447", or "off"`)
		}
		*to = value
		return nil
	}}
}

func count(to *int) setting {
	return setting{get: func() any { return *to }, set: func(value string) (err error) {
		if *to, err = strconv.Atoi(strings.ReplaceAll(value, "_", "")); err != nil || *to < 1 {
			return errors.New("write a whole number, 1 or more")
		}
		return nil
	}}
}

func duration(to *time.Duration, least time.Duration) setting {
	return setting{get: func() any { return to.String() }, set: func(value string) (err error) {
		if *to, err = time.ParseDuration(strings.ReplaceAll(value, " ", "")); err != nil {
			return errors.New(`write a time with its unit, such as "30s", "5m" or "2h"`)
		}
		if *to < least {
			return fmt.Errorf("the least is %v", least)
		}
		return nil
	}}
}

// sizeForm is stricter than the library, which reads "1,5 GB" as 15 GB and "8 Mb" as bytes.
// A number without a unit must be whole, since "1.000" may mean one or a thousand.
var sizeForm = regexp.MustCompile(`^(\d[\d_]* ?B?|\d+(\.\d+)? ?[kKmMgGtT]i?B?)$`)

// ParseSize reads a size as the config file has them.
func ParseSize(value string) (int64, error) {
	n, err := humanize.ParseBytes(strings.ReplaceAll(value, "_", ""))
	if err != nil || !sizeForm.MatchString(value) || n > math.MaxInt64/2 {
		return 0, errors.New(`write a size in bytes, such as "500 kB", "1.5 GB" or "256 MiB"`)
	}
	return int64(n), nil
}

func size(to *int64, least int64) setting {
	return setting{get: func() any { return *to }, set: func(value string) error {
		n, err := ParseSize(value)
		if err != nil {
			return err
		}
		if n < least {
			return fmt.Errorf("the least is %s", humanize.IBytes(uint64(least)))
		}
		*to = n
		return nil
	}}
}

// MinAllowance leaves room for a few connections.
const MinAllowance = 1_000_000

func allowance(to *int64) setting {
	return setting{get: func() any { return *to }, set: func(value string) (err error) {
		if *to, err = ParseSize(value); err != nil || *to > 0 && *to < MinAllowance {
			return errors.New(`write the bytes of a month, "1 MB" or more, or 0 for no limit`)
		}
		return nil
	}}
}

func dayOfMonth(to *int) setting {
	return setting{get: func() any { return *to }, set: func(value string) (err error) {
		if *to, err = strconv.Atoi(value); err != nil || *to < 1 || *to > 31 {
			return errors.New("write a day of the month, from 1 to 31")
		}
		return nil
	}}
}

func rate(to *int64) setting {
	return setting{get: func() any { return *to }, set: func(value string) error {
		if size(to, 0).set(strings.TrimSuffix(value, "/s")) != nil || *to > 0 && *to < 1000 {
			return errors.New(`write bytes a second, "1 kB/s" or more, or 0 for no cap; 1 Mbit/s is "125 kB/s"`)
		}
		return nil
	}}
}
