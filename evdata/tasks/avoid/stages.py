from evdata.core.stage import Stage

STAGES: tuple[Stage, ...] = ()
