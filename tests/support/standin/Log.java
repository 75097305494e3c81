import java.util.*;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.connector.catalog.constraints.Constraint;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.types.StructType;

/** Every version of one table, held whole in memory. It has none of Delta's files or rules. */
public class Log {
  public record Definition(
      StructType schema,
      Transform[] partitioning,
      Map<String, String> properties,
      Constraint[] constraints) {}

  public record Version(
      Definition definition, List<InternalRow> rows, String operation, String note, long millis) {}

  private final String id = UUID.randomUUID().toString();
  private final List<Version> versions = new CopyOnWriteArrayList<>();
  private int oldestReadable = 0;

  public String id() {
    return id;
  }

  public int size() {
    return versions.size();
  }

  public Version latest() {
    return entry(size() - 1);
  }

  /** A version as the history lists it, whether or not its rows can still be read. */
  public Version entry(int version) {
    return versions.get(version);
  }

  public Version read(int version) {
    if (version >= size()) {
      throw new IllegalArgumentException(
          "[DELTA_VERSION_NOT_FOUND] Cannot time travel Delta table to version " + version + ".");
    }
    if (version < oldestReadable) {
      throw new IllegalArgumentException(
          "[DELTA_UNSUPPORTED_TIME_TRAVEL_BEYOND_DELETED_FILE_RETENTION_DURATION] "
              + "Cannot time travel beyond delta.deletedFileRetentionDuration.");
    }
    return entry(version);
  }

  public void expireBefore(int version) {
    oldestReadable = version;
  }

  void commit(Definition definition, List<InternalRow> rows, String operation, String note) {
    versions.add(new Version(definition, rows, operation, note, System.currentTimeMillis()));
  }

  /** Commit a copy of a version of any table: a restore, a clone or an upkeep commit. */
  public void copy(Version source, String operation) {
    commit(source.definition(), source.rows(), operation, null);
  }

  /** A table of the rows that one version has and another lacks, for the change feed. */
  public Log surplus(int version, int other) {
    var definition = read(version).definition();
    var comparable = UnsafeProjection.create(definition.schema());
    var rows = new ArrayList<InternalRow>();
    read(version).rows().forEach(row -> rows.add(comparable.apply(row).copy()));
    read(other).rows().forEach(row -> rows.remove(comparable.apply(row)));
    var log = new Log();
    log.commit(definition, rows, "WRITE", null);
    return log;
  }
}
