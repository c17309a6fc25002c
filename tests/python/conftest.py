import os

# Open MPI runs on this machine's loopback, whatever the user and the number of cores.
os.environ.update(
    OMPI_ALLOW_RUN_AS_ROOT="1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
    OMPI_MCA_rmaps_base_oversubscribe="1",
    PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
    OMPI_MCA_oob_tcp_if_include="lo",
    OMPI_MCA_btl_tcp_if_include="lo",
    OMPI_MCA_pml="ob1",
)
