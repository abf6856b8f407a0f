package lab

import (
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/require"
)

func TestPlaceCgroups(t *testing.T) {
	for name, test := range map[string]struct {
		own    string
		mounts []*mountinfo.Info
		want   []cgroup
	}{
		"v2": {
			own:    "0::/user.slice/session-2.scope\n",
			mounts: []*mountinfo.Info{{Root: "/", Mountpoint: "/sys/fs/cgroup", FSType: "cgroup2"}},
			want:   []cgroup{{"/sys/fs/cgroup", "", "/sys/fs/cgroup/user.slice/session-2.scope/lab"}},
		},
		"v1 with shared, named and unmounted hierarchies": {
			own: "3:cpu,cpuacct:/a\n2:rdma:/\n1:name=systemd:/b:c\n0::/\n",
			mounts: []*mountinfo.Info{
				{Root: "/", Mountpoint: "/sys/fs/cgroup", FSType: "tmpfs"},
				{Root: "/", Mountpoint: "/sys/fs/cgroup/cpuset", FSType: "cgroup", VFSOptions: "rw,cpuset"},
				{Root: "/", Mountpoint: "/sys/fs/cgroup/cpu,cpuacct", FSType: "cgroup", VFSOptions: "rw,cpu,cpuacct"},
				{Root: "/", Mountpoint: "/sys/fs/cgroup/systemd", FSType: "cgroup", VFSOptions: "rw,xattr,name=systemd"},
			},
			want: []cgroup{
				{"/sys/fs/cgroup/cpu,cpuacct", "cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct/a/lab"},
				{"/sys/fs/cgroup/systemd", "name=systemd", "/sys/fs/cgroup/systemd/b:c/lab"},
			},
		},
		"a container that sees only its own subtree": {
			own:    "4:memory:/docker/abc\n",
			mounts: []*mountinfo.Info{{Root: "/docker/abc", Mountpoint: "/sys/fs/cgroup/memory", FSType: "cgroup", VFSOptions: "rw,memory"}},
			want:   []cgroup{{"/sys/fs/cgroup/memory", "memory", "/sys/fs/cgroup/memory/lab"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, test.want, placeCgroups(test.own, test.mounts, "lab"))
		})
	}
}
