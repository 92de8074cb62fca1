#!/usr/bin/env bash
# Run a command against a private one-node SLURM. Needs root and Debian's slurmctld, slurmd,
# slurm-client, munge and iproute2.
#
# Private network, mount and process namespaces hide any real cluster, and end every daemon when
# the command ends.
set -euo pipefail

if [ "$$" != 1 ]; then
  for program in munged slurmctld slurmd sbatch ip unshare; do
    command -v "$program" >/dev/null || { echo "$0: $program is not installed" >&2; exit 2; }
  done
  [ "$(id -u)" = 0 ] || { echo "$0: the namespaces need root" >&2; exit 2; }
  exec unshare --net --mount --uts --pid --kill-child --mount-proc bash "$0" "$@"
fi

unset "${!SLURM_@}" "${!SBATCH_@}"
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # SLURM resolves no name without a second address

# The executor drops SLURM_CONF, so the config has to appear at its default path.
mount -t tmpfs -o mode=755 slurm /etc/slurm
mount -t tmpfs -o mode=755 slurm /run
run_directory=/run/private-slurm
mkdir -p "$run_directory/state" "$run_directory/spool"
echo "CgroupPlugin=cgroup/v1" >/etc/slurm/cgroup.conf
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=private
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$run_directory/munge.socket
StateSaveLocation=$run_directory/state
SlurmdSpoolDir=$run_directory/spool
SlurmctldLogFile=$run_directory/slurmctld.log
SlurmdLogFile=$run_directory/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
# The tests count ended jobs.
MinJobAge=7200
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=localhost Default=YES State=UP
PartitionName=other Nodes=localhost State=UP
CONF

mungekey --create --keyfile "$run_directory/munge.key"
munged --force --key-file "$run_directory/munge.key" --socket "$run_directory/munge.socket" \
  --pid-file "$run_directory/munge.pid" --log-file "$run_directory/munge.log" --seed-file "$run_directory/munge.seed"
slurmctld
slurmd -N localhost

for _ in $(seq 60); do
  if [ "$(sinfo --noheader --partition main --format %T 2>/dev/null)" = idle ]; then
    ECOSTUDY_PRIVATE_SLURM=1 "$@"
    exit
  fi
  sleep 0.5
done
tail "$run_directory"/*.log >&2
echo "$0: SLURM did not start" >&2
exit 1
