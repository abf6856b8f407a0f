package lab

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/vishvananda/netlink"
)

// No interface leads out of the lab, so every lab can use the same addresses.
const (
	firstNodeIP = "192.0.2.1"
	serviceCIDR = "10.96.0.0/24"
	// serviceIP is the address of the "kubernetes" Service. The first node holds
	// it, so pods reach the API server without kube-proxy.
	serviceIP = "10.96.0.1"
)

func (s *state) nodeIP() string { return fmt.Sprintf("192.0.2.%d", s.Index+1) }

func (s *state) podCIDR() string { return fmt.Sprintf("10.244.%d.0/24", s.Index) }

func (s *state) apiServerURL() string {
	if s.isFirst() {
		return "https://127.0.0.1:443"
	}
	return "https://" + firstNodeIP + ":443"
}

// setUpNetwork gives the first node an address, since the kubelet accepts no
// loopback one. Both ends of the veth pair stay in the lab.
func setUpNetwork() error {
	node := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "node1"}
	node.Name = "node0"
	if err := netlink.LinkAdd(node); err != nil {
		return fmt.Errorf("create a veth pair: %w", err)
	}
	if err := addAddresses(node.Name, firstNodeIP+"/24", serviceIP+"/32"); err != nil {
		return err
	}
	return bringUp("lo", node.Name, node.PeerName)
}

// link joins a further node to the first with a veth pair. The first node routes
// between all the others, and their pods.
func (l *Lab) link(further *Lab) error {
	const uplink = "node0"
	s := &further.state
	downlink := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: uplink, PeerNamespace: netlink.NsPid(s.Init.PID)}
	downlink.Name = s.name()
	err := l.InNetwork(func() error {
		if err := netlink.LinkAdd(downlink); err != nil {
			return fmt.Errorf("create a veth pair: %w", err)
		}
		// What /proc/sys/net shows depends on the thread that opens it.
		if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
			return err
		}
		name := downlink.Name
		return errors.Join(addAddresses(name, firstNodeIP+"/32"), bringUp(name), route(name, s.nodeIP(), s.podCIDR()))
	})
	if err != nil {
		return err
	}
	return further.InNetwork(func() error {
		return errors.Join(addAddresses(uplink, s.nodeIP()+"/32"), bringUp("lo", uplink), route(uplink, firstNodeIP, "0.0.0.0/0"))
	})
}

func addAddresses(name string, cidrs ...string) error {
	link, err := findLink(name)
	if err != nil {
		return err
	}
	for _, cidr := range cidrs {
		addr, err := netlink.ParseAddr(cidr)
		if err != nil {
			return err
		}
		if err := netlink.AddrAdd(link, addr); err != nil {
			return fmt.Errorf("add address %s: %w", cidr, err)
		}
	}
	return nil
}

func bringUp(names ...string) error {
	for _, name := range names {
		link, err := findLink(name)
		if err != nil {
			return err
		}
		if err := netlink.LinkSetUp(link); err != nil {
			return fmt.Errorf("bring up %s: %w", name, err)
		}
	}
	return nil
}

// route says that peer is at the other end of an interface, and that cidr lies behind it.
func route(name, peer, cidr string) error {
	link, err := findLink(name)
	if err != nil {
		return err
	}
	behind, err := netlink.ParseIPNet(cidr)
	if err != nil {
		return err
	}
	index, gateway := link.Attrs().Index, net.ParseIP(peer)
	for _, r := range []*netlink.Route{
		{LinkIndex: index, Dst: netlink.NewIPNet(gateway), Scope: netlink.SCOPE_LINK},
		{LinkIndex: index, Dst: behind, Gw: gateway},
	} {
		if err := netlink.RouteAdd(r); err != nil {
			return fmt.Errorf("add a route to %s: %w", r.Dst, err)
		}
	}
	return nil
}

func findLink(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return nil, fmt.Errorf("find interface %s: %w", name, err)
	}
	return link, nil
}
