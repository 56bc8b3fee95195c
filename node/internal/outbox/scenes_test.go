package outbox

import "testing"

func TestFoldersOfADateOrACountAreOneSource(t *testing.T) {
	for name, want := range map[string]string{
		"DCIM/101MEDIA/a.jpg": "DCIM", "ftp/2026-05-01/cam1/a.jpg": "ftp/cam1", "ftp/cam/2026/05/01/14/a.jpg": "ftp/cam",
		"ftp/20260501/a.jpg": "ftp", "ftp/01.05.2026/a.jpg": "ftp", "2026-05-01/a.jpg": "",
		"ftp/192.168.1.10/a.jpg": "ftp/192.168.1.10", "ftp/01/20260501/a.jpg": "ftp/01", "ftp/10034567/a.jpg": "ftp/10034567",
	} {
		if got := sourceOf(name); got != want {
			t.Errorf("%s is of %q, want %q", name, got, want)
		}
	}
}
