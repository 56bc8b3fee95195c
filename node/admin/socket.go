package admin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

const (
	socketName = "admin.sock"
	// draftName is the socket's until it has its permissions.
	draftName = "admin.new"
	// maxSocketPath is what fits in a socket address on macOS; Linux takes four bytes more.
	maxSocketPath = 103
)

// Listen opens the admin socket of a data folder, for its owner and, if group is set, its group.
// It replaces the socket of a daemon that was killed, so call it only while holding the folder's lock.
func Listen(dir string, group bool) (net.Listener, error) {
	path, draft := filepath.Join(dir, socketName), filepath.Join(dir, draftName)
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("remove the old admin socket: %w", err)
	}
	l, err := withShortPath(dir, draftName, func(short string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: short, Net: "unix"})
	})
	if err != nil {
		return nil, fmt.Errorf("open the admin socket: %w; the data folder must be on a file system that can hold sockets", err)
	}
	l.SetUnlinkOnClose(false)
	if err = permit(dir, draft, group); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return socket{l, path}, nil
}

func permit(dir, socket string, group bool) error {
	if !group {
		return os.Chmod(socket, 0o600)
	}
	info, err := os.Stat(dir)
	if err == nil && info.Mode()&0o050 != 0o050 {
		err = os.Chmod(dir, info.Mode()|0o050)
	}
	return errors.Join(err, os.Chmod(socket, 0o660))
}

// socket removes its file by the real path, since a short one is gone by then.
type socket struct {
	net.Listener
	path string
}

func (s socket) Close() error {
	os.Remove(s.path)
	return s.Listener.Close()
}

// Dial connects to the admin socket of a data folder.
func Dial(ctx context.Context, dir string) (net.Conn, error) {
	return withShortPath(dir, socketName, func(short string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", short)
	})
}

// withShortPath calls open with a path to a socket in dir that fits in a socket address.
// A folder whose path is too long is reached through a passing symbolic link.
func withShortPath[T any](dir, name string, open func(path string) (T, error)) (T, error) {
	var none T
	dir, err := filepath.Abs(dir)
	if err != nil {
		return none, err
	}
	if path := filepath.Join(dir, name); len(path) <= maxSocketPath {
		return open(path)
	}
	tmp, err := os.MkdirTemp("/tmp", "edged") // $TMPDIR may be long too
	if err != nil {
		return none, err
	}
	defer os.RemoveAll(tmp)
	if err := os.Symlink(dir, filepath.Join(tmp, "dir")); err != nil {
		return none, err
	}
	return open(filepath.Join(tmp, "dir", name))
}
