# As in the gateway, and as the syncer narrows a tenant's own policies.
private: [10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12, 192.168.0.0/16, 198.18.0.0/15, 240.0.0.0/4, "fc00::/7", "fec0::/10"]
metadata: [169.254.0.0/16, 168.63.129.16/32, 100.100.100.200/32, "fe80::/10", "fd00:ec2::/64", "fd20:ce::254/128"]
