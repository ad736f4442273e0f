-- Starts jobs on this machine, which talk through shared memory and the loopback interface alone.
local support = require("tests.support")

local jobs = {}

-- Open MPI's settings, and then MPICH's. Each ignores the other's.
local LOCAL = {
  OMPI_ALLOW_RUN_AS_ROOT = "1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM = "1", OMPI_MCA_rmaps_base_oversubscribe = "1",
  OMPI_MCA_hwloc_base_binding_policy = "none", OMPI_MCA_pml = "ob1", OMPI_MCA_btl = "self,vader",
  OMPI_MCA_oob_tcp_if_include = "lo", OMPI_MCA_ess_singleton_isolated = "1",
  HYDRA_IFACE = "lo", UCX_TLS = "self,sm", FI_PROVIDER = "tcp", FI_TCP_IFACE = "lo",
}

--- Runs a command on that many ranks, or with none without mpirun. Returns its output and its status.
function jobs.run(ranks, words, env)
  local line = ranks and { "mpirun", "-np", ranks } or {}
  env = env or {}
  for name, value in pairs(LOCAL) do env[name] = value end
  return support.start(table.move(words, 1, #words, #line + 1, line), { env = env })()
end

--- The output of a job that must succeed.
function jobs.output(...)
  local output, status = jobs.run(...)
  assert(status == 0, ("the job ended with status %d:\n%s"):format(status, output))
  return output
end

return jobs
