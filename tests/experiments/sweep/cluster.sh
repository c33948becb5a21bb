#!/bin/sh
# A one-node Slurm in the folder $1. Run it as root in new network, UTS and PID namespaces.
set -eu
folder=$1
hostname localhost
ip link set lo up
# Slurm resolves no address until an interface other than loopback has one. Both ends stay in the namespace.
ip link add near type veth peer name far
ip address add 192.0.2.1/32 dev near
ip link set near up

mkdir -p "$folder/state" "$folder/spool"
head -c 128 /dev/urandom >"$folder/munge.key"
chmod 600 "$folder/munge.key"
cat >"$folder/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
# A requeued job waits until its credential has expired.
AuthInfo=socket=$folder/munge.socket,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=5
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 State=UNKNOWN
PartitionName=low Nodes=localhost Default=YES PriorityTier=1
PartitionName=high Nodes=localhost PriorityTier=2 PreemptMode=off
CONF

munged --foreground --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
    --pid-file="$folder/munged.pid" --seed-file="$folder/munged.seed" &
while [ ! -S "$folder/munge.socket" ]; do sleep 0.1; done
export SLURM_CONF="$folder/slurm.conf"
slurmctld -D &
slurmd -D &
# The cluster lasts as long as its input is open: the end of this first process ends the whole namespace.
read -r _
