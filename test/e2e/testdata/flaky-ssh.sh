#!/bin/bash
# A ProxyCommand for the tests' sshd, whose connection breaks after 200 KB.
exec 3<>/dev/tcp/192.0.2.2/22
cat <&0 >&3 2>/dev/null &
stdbuf -o0 head -c 200000 <&3
kill $!
