package lab

import (
	"fmt"

	"github.com/vishvananda/netlink"
)

// No interface leads out of the lab, so every lab can use the same addresses.
const (
	nodeIP      = "192.0.2.1"
	podCIDR     = "10.244.0.0/24"
	serviceCIDR = "10.96.0.0/24"
	// serviceIP is the address of the "kubernetes" Service. The node holds it
	// itself, so pods reach the API server without kube-proxy.
	serviceIP    = "10.96.0.1"
	apiServerURL = "https://127.0.0.1:443"
)

// setUpNetwork gives the node an address, since the kubelet accepts no
// loopback one. Both ends of the veth pair stay in the lab.
func setUpNetwork() error {
	node := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "node1"}
	node.Name = "node0"
	if err := netlink.LinkAdd(node); err != nil {
		return fmt.Errorf("create a veth pair: %w", err)
	}
	for _, cidr := range []string{nodeIP + "/24", serviceIP + "/32"} {
		addr, err := netlink.ParseAddr(cidr)
		if err != nil {
			return err
		}
		if err := netlink.AddrAdd(node, addr); err != nil {
			return fmt.Errorf("add address %s: %w", cidr, err)
		}
	}
	for _, name := range []string{"lo", node.Name, node.PeerName} {
		link, err := netlink.LinkByName(name)
		if err != nil {
			return fmt.Errorf("find interface %s: %w", name, err)
		}
		if err := netlink.LinkSetUp(link); err != nil {
			return fmt.Errorf("bring up %s: %w", name, err)
		}
	}
	return nil
}
