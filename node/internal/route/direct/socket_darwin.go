package direct

import "golang.org/x/sys/unix"

func resentOn(fd int) resent {
	info, err := unix.GetsockoptTCPConnectionInfo(fd, unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO)
	if err != nil {
		return resent{}
	}
	return resent{int64(info.Txretransmitbytes), int64(info.Txretransmitpackets)}
}

func unreadOn(fd int) int {
	n, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NREAD) // 0 after an error
	return n
}
