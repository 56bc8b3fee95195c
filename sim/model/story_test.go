package model

import (
	"bytes"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// A story is the operations and the nodes' logs, to be shown after a failure.
// The model's own lines have "==" after the time.
type story struct {
	mu   sync.Mutex
	text bytes.Buffer
}

const timeOfDay = "15:04:05.000"

func (s *story) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.text.Len() > 20<<20 {
		panic("a node repeats without a pause: " + string(p))
	}
	return s.text.Write(p)
}

func (s *story) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *story) tell(format string, args ...any) {
	fmt.Fprintf(s, "%s == %s\n", time.Now().UTC().Format(timeOfDay), fmt.Sprintf(format, args...))
}

func (s *story) logger(node string) *slog.Logger {
	shortTime := func(groups []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey && a.Value.Kind() == slog.KindTime && groups == nil {
			return slog.String("at", a.Value.Time().UTC().Format(timeOfDay))
		}
		return a
	}
	return slog.New(slog.NewTextHandler(s, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: shortTime})).With("node", node)
}
