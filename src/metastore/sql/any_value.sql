-- For values that are the same throughout their group.
CREATE FUNCTION shoal.first_of(first anyelement, second anyelement) RETURNS anyelement
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$ BEGIN RETURN first; END $$;
CREATE AGGREGATE shoal.any_value(anyelement)
  (SFUNC = shoal.first_of, STYPE = anyelement, PARALLEL = SAFE);
