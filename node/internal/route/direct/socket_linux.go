package direct

import (
	"cmp"

	"golang.org/x/sys/unix"
)

func resentOn(fd int) resent {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return resent{}
	}
	packets := int64(info.Total_retrans)
	// Linux before 4.19 does not count the bytes.
	return resent{cmp.Or(int64(info.Bytes_retrans), packets*int64(info.Snd_mss)), packets}
}

func unreadOn(fd int) int {
	n, _ := unix.IoctlGetInt(fd, unix.SIOCINQ) // 0 after an error
	return n
}
