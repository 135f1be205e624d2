package testserver

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
)

// Systems pick ports above these for outgoing connections, and for listeners that ask for any port.
const (
	firstPort = 20000
	portCount = 12000
)

// reservations are UDP sockets, which keep the tests of all processes from choosing one TCP port twice.
// They last as long as the process, since a server may outlive the test that has started it.
var reservations struct {
	sync.Mutex
	sockets []net.PacketConn
}

// FreeAddress returns a loopback address that nothing listens on. It stays free until a server
// has started on it, and while that server is down.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	address, err := freeAddress()
	if err != nil {
		tb.Fatal(err)
	}
	return address
}

func freeAddress() (_ string, err error) {
	offset := rand.IntN(portCount)
	for i := range portCount {
		address := fmt.Sprint("127.0.0.1:", firstPort+(offset+i)%portCount)
		if err = reserve(address); err == nil {
			return address, nil
		}
	}
	return "", fmt.Errorf("no port is free: %w", err)
}

func reserve(address string) error {
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.sockets = append(reservations.sockets, socket)

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
